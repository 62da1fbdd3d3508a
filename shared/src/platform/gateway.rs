//! The path that a caller meant, from what one of AWS's gateways hands to Lambda.

use lambda_http::{Request, RequestExt, request::RequestContext};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::DecodedPath;

const IN_DECODED_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
const IN_ENCODED_PATH: &AsciiSet = &IN_DECODED_PATH.remove(b'%');

/// `lambda_http` parses the path as part of a URL, and so reads the tenants `a#2` and `x/../a` as `a`.
pub(super) fn restore_path(request: &mut Request) {
    let (stage, is_decoded) = match request.request_context_ref() {
        // An HTTP API with the older payload format. Its resource is a route, such as `ANY /{proxy+}`.
        Some(RequestContext::ApiGatewayV1(context))
            if context.resource_id.as_ref().is_some_and(|id| id.contains(['$', ' '])) =>
        {
            (context.stage.as_deref(), true)
        }
        Some(RequestContext::ApiGatewayV2(context)) => {
            let is_function_url = context.domain_name.as_ref().is_some_and(|name| name.contains(".lambda-url."));
            (context.stage.as_deref(), !is_function_url)
        }
        _ => (None, false),
    };
    // An HTTP API puts a named stage at the start of the path. A REST API does not.
    let raw = request.raw_http_path();
    let unstaged = stage.and_then(|stage| raw.strip_prefix('/')?.strip_prefix(stage));
    let path = unstaged.filter(|rest| rest.starts_with('/')).unwrap_or(raw);
    let mut uri = utf8_percent_encode(path, if is_decoded { IN_DECODED_PATH } else { IN_ENCODED_PATH }).to_string();
    // After either of these, what was parsed as the query is part of the path.
    if let Some(query) = request.uri().query().filter(|_| !path.contains(['?', '#'])) {
        uri.extend(["?", query]);
    }
    *request.uri_mut() = uri.parse().unwrap_or_default();
    if is_decoded {
        request.extensions_mut().insert(DecodedPath);
    }
}
