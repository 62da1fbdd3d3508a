//! The HTTP API. Handlers read a request, call the library and shape the answer; `docs/api.md` is their manual.

mod access;
mod dead_letters;
mod endpoints;
mod events;
mod extract;
mod problem;
mod tenants;

use std::sync::{Arc, OnceLock};

use axum::{Json, Router, http::header::CONTENT_TYPE, response::IntoResponse, routing::get};
use serde::Serialize;
use utoipa::{
    OpenApi, ToSchema,
    openapi::{
        ContentBuilder, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub(crate) use self::{
    access::{Keys, bearer},
    extract::{Body, Deadline},
    problem::{Problem, with_problem_fallbacks},
};
use crate::{app::App, id::RecordId};

/// What every handler is given.
pub(crate) struct Api {
    pub app: Arc<App>,
    pub keys: Keys,
}

type State = axum::extract::State<Arc<Api>>;
type Routes = OpenApiRouter<Arc<Api>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Bullhook", description = "A job queue and webhook sender."),
    security(("bearer" = [])),
    components(schemas(Problem))
)]
struct Document;

#[derive(Serialize, ToSchema)]
struct Stored {
    id: RecordId,
}

pub(crate) fn router(app: Arc<App>) -> Router {
    let (router, document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(health))
        .merge(events::routes())
        .merge(endpoints::routes())
        .merge(dead_letters::routes())
        .merge(tenants::routes())
        .split_for_parts();
    let (document, text) = (Arc::new(document), Arc::new(OnceLock::new()));
    let describe =
        async move || ([(CONTENT_TYPE, "application/json")], text.get_or_init(|| complete(&document)).clone());
    let api = Api { keys: Keys::new(&app.backend.config), app };
    with_problem_fallbacks(router.route("/openapi.json", get(describe))).with_state(Arc::new(api))
}

/// Adds what all operations share.
fn complete(document: &utoipa::openapi::OpenApi) -> String {
    let mut document = document.clone();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name("Problem"))).build();
    let refusal = ResponseBuilder::new().description("Refused").content("application/problem+json", problem).build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.put, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document.to_json().expect("a document of plain JSON")
}

/// Says that the process is up. It does not ask Redis, so an outage does not get instances restarted.
#[utoipa::path(get, path = "/health", security(()), responses((status = 200, description = "Up")))]
pub(crate) async fn health() -> impl IntoResponse {
    Json(serde_json::json!({ "status": "ok" }))
}
