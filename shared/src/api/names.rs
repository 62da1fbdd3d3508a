//! The tenant or the schedule that a call is about. Users choose these names, and a path cannot carry them all: AWS's
//! HTTP API decodes a path and cuts it at a decoded `?`. So each call also takes its name in the query.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, Path},
    http::{Method, request::Parts},
};
use serde::Deserialize;
use utoipa::openapi::{RefOr, path::ParameterIn};
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    Api, Routes,
    extract::{Deadline, Query},
};
use crate::{
    error::{Error, Result},
    id::{Label, Tenant},
    json::brief,
};

/// Marks a request whose path has come through a gateway that decodes paths.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "aws"), allow(dead_code))]
pub(crate) struct DecodedPath;

/// Serves the calls of `/v1/things/{id}` there, and also at `/v1/thing?id=`.
pub(super) fn by_path_and_query(by_path: UtoipaMethodRouter<Arc<Api>>) -> Routes {
    let (schemas, mut document, handlers) = by_path.clone();
    for (path, mut item) in std::mem::take(&mut document.paths) {
        for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten() {
            operation.operation_id = operation.operation_id.take().map(|id| id + "_by_query");
            for parameter in operation.parameters.iter_mut().flatten() {
                if let RefOr::T(parameter) = parameter
                    && parameter.parameter_in == ParameterIn::Path
                {
                    parameter.parameter_in = ParameterIn::Query;
                }
            }
        }
        document.paths.insert(path.replace("s/{id}", ""), item);
    }
    Routes::new().routes(by_path).routes((schemas, document, handlers))
}

pub(super) struct TenantName(pub Tenant);

pub(super) struct ScheduleName(pub Label);

impl FromRequestParts<Arc<Api>> for TenantName {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let name = Name::read(parts).await?;
        let tenant = name.parse(name.is_in_path)?;
        if let Some(path) = name.doubtful_path(parts)? {
            let store = &api.app.backend.store;
            // Only a deletion is worth a walk through every key.
            let others = if parts.method == Method::DELETE {
                let Deadline(deadline) = Deadline::from_request_parts(parts, api).await?;
                store.tenants_extending(&tenant, deadline).await?
            } else {
                store.tenants_with_records_extending(&tenant).await?
            };
            name.refuse_lookalikes(parts, &path, others.iter().map(Tenant::as_str))?;
        }
        Ok(Self(tenant))
    }
}

impl FromRequestParts<Arc<Api>> for ScheduleName {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let name = Name::read(parts).await?;
        let id = name.parse(name.is_in_path && parts.method != Method::PUT)?;
        if let Some(path) = name.doubtful_path(parts)? {
            let others = api.app.schedules.list().await?;
            name.refuse_lookalikes(parts, &path, others.iter().map(|schedule| schedule.id.as_str()))?;
        }
        Ok(Self(id))
    }
}

struct Name {
    text: String,
    is_in_path: bool,
}

impl Name {
    async fn read(parts: &mut Parts) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Named {
            id: String,
        }
        match Option::<Path<String>>::from_request_parts(parts, &()).await {
            Ok(Some(Path(text))) => Ok(Self { text, is_in_path: true }),
            Ok(None) => {
                let Query(Named { id }) = Query::from_request_parts(parts, &()).await?;
                Ok(Self { text: id, is_in_path: false })
            }
            Err(_) => Err(Error::NotFound("this path".into())),
        }
    }

    /// With `must_exist`, a name that could not exist does not.
    fn parse<T: std::str::FromStr<Err = &'static str>>(&self, must_exist: bool) -> Result<T> {
        self.text.parse().map_err(|cause| match must_exist {
            true => Error::NotFound(format!("\"{}\"", brief(&self.text))),
            false => Error::invalid("id", cause),
        })
    }

    /// The path from the name on, if a gateway may have made it out of another name.
    fn doubtful_path(&self, parts: &Parts) -> Result<Option<String>> {
        if !self.is_in_path || parts.extensions.get::<DecodedPath>().is_none() {
            return Ok(None);
        }
        if self.text.contains('%') {
            return Err(ambiguous(parts, "its % may or may not have been decoded"));
        }
        Ok(Some([&self.text, after_name(parts)].concat()))
    }

    fn refuse_lookalikes<'a>(
        &self,
        parts: &Parts,
        path: &str,
        mut stored: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        match stored.find(|&other| other != self.text && other.split('?').next() == Some(path)) {
            Some(other) => Err(ambiguous(parts, &format!("it could also stand for \"{other}\""))),
            None => Ok(()),
        }
    }
}

/// `/tokens` in `/v1/tenants/shop/tokens`.
fn after_name(parts: &Parts) -> &str {
    let path = parts.uri.path();
    path.match_indices('/').nth(3).map_or("", |(start, _)| &path[start..])
}

fn ambiguous(parts: &Parts, why: &str) -> Error {
    let kind = parts.uri.path().split('/').nth(2).unwrap_or_default().trim_end_matches('s');
    Error::Malformed(format!(
        "the path is ambiguous behind this gateway, since {why}: call /v1/{kind}{}?id=NAME",
        after_name(parts)
    ))
}
