// The three things that plain forms cannot do. Every page works without them.

/** A sign-in link carries its token in the fragment, which no server or proxy is sent. */
function signInByLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return;
  history.replaceState(null, '', location.pathname);
  const form = Object.assign(document.createElement('form'), { method: 'post', action: 'sign-in', hidden: true });
  form.append(Object.assign(document.createElement('input'), { name: 'token', value: token }));
  document.body.appendChild(form).submit();
}

/** @param {SubmitEvent} event */
function askFirst(event) {
  const question = /** @type {HTMLFormElement} */ (event.target).dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
}

signInByLink();
addEventListener('hashchange', signInByLink);
addEventListener('submit', askFirst);
// A long replay or search goes in steps. Coming back to one must not set it off again.
const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType('navigation'));
if (arrival?.type !== 'back_forward') {
  /** @type {HTMLFormElement | null} */ (document.querySelector('form[data-continue]'))?.submit();
}
