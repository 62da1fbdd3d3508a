// The things that plain forms cannot do. Every page works without them.

/** A sign-in link carries its token in the fragment, which no server or proxy is sent. */
function signInByLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) return;
  history.replaceState(null, '', location.pathname + location.search);
  const next = /\/ui\/([a-z-]+)$/.exec(location.pathname)?.[1] ?? 'overview';
  const form = Object.assign(document.createElement('form'), { method: 'post', action: 'sign-in', hidden: true });
  for (const [name, value] of Object.entries({ token, next: next + location.search })) {
    form.append(Object.assign(document.createElement('input'), { name, value }));
  }
  document.body.appendChild(form).submit();
}

/** @param {SubmitEvent} event */
function askFirst(event) {
  const question = /** @type {HTMLFormElement} */ (event.target).dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
}

/** A browser has one session, so signing in as someone else outdates its other tabs. */
function watchOtherTabs() {
  const notice = /** @type {HTMLElement | null} */ (document.querySelector('[data-owner]'));
  if (!notice) return;
  const tabs = new BroadcastChannel('bullhook');
  tabs.onmessage = ({ data }) => (notice.hidden &&= data === notice.dataset.owner);
  tabs.postMessage(notice.dataset.owner);
}

signInByLink();
watchOtherTabs();
// A page that the browser kept for Back is out of date, and its forms may have been used.
addEventListener('pageshow', ({ persisted }) => persisted && location.reload());
addEventListener('hashchange', signInByLink);
addEventListener('submit', askFirst);
// A long replay or search goes in steps. Coming back to one must not set it off again.
const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType('navigation'));
if (arrival?.type !== 'back_forward') {
  /** @type {HTMLFormElement | null} */ (document.querySelector('form[data-continue]'))?.submit();
}
