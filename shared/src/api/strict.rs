//! Refuses a query or a body on the calls that take none. The OpenAPI document says which those are, and the others
//! refuse unknown fields as they parse.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    extract::{FromRequest, Request, State},
    http::Method,
    middleware::Next,
    response::Response,
};
use serde::de::IgnoredAny;
use utoipa::openapi::{
    OpenApi, RefOr,
    path::{Parameter, ParameterIn},
};

use super::Body;
use crate::{
    error::{Error, Result},
    json::brief,
};

pub(super) struct Call {
    method: Method,
    path: String,
    takes_query: bool,
    takes_body: bool,
}

/// Those with fewer placeholders come first, as they win in routing.
pub(super) fn calls(document: &OpenApi) -> Arc<[Call]> {
    let is_in_query = |one: &RefOr<Parameter>| matches!(one, RefOr::T(one) if one.parameter_in == ParameterIn::Query);
    let mut calls = Vec::new();
    // Probes add parameters to get past caches.
    for (path, item) in document.paths.paths.iter().filter(|(path, _)| *path != "/health") {
        let methods = [Method::GET, Method::PUT, Method::POST, Method::PATCH, Method::DELETE];
        for (method, operation) in
            methods.into_iter().zip([&item.get, &item.put, &item.post, &item.patch, &item.delete])
        {
            let Some(operation) = operation else { continue };
            let takes_query = operation.parameters.iter().flatten().any(is_in_query);
            calls.push(Call { method, path: path.clone(), takes_query, takes_body: operation.request_body.is_some() });
        }
    }
    calls.sort_by_key(|call| call.path.matches('{').count());
    calls.into()
}

impl Call {
    fn matches(&self, request: &Request) -> bool {
        let mut given = request.uri().path().split('/');
        self.method == request.method()
            && self.path.split('/').all(|part| given.next().is_some_and(|given| given == part || part.starts_with('{')))
            && given.next().is_none()
    }
}

pub(super) async fn refuse_unused(calls: State<Arc<[Call]>>, request: Request, next: Next) -> Result<Response> {
    let Some(call) = calls.iter().find(|call| call.matches(&request)) else { return Ok(next.run(request).await) };
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    if let Some((name, _)) = query.next().filter(|_| !call.takes_query) {
        return Err(Error::invalid(brief(name), "this call takes no query parameters"));
    }
    if call.takes_body {
        return Ok(next.run(request).await);
    }
    let (head, body) = request.into_parts();
    let body: Body = Body::from_request(Request::new(body), &()).await?;
    // Some clients write `null` for no body.
    if body.bytes.trim_ascii() != b"null"
        && let Some(name) = body.parse_or_empty::<BTreeMap<String, IgnoredAny>>()?.keys().next()
    {
        return Err(Error::invalid(brief(name), "this call takes no body"));
    }
    Ok(next.run(Request::from_parts(head, Default::default())).await)
}
