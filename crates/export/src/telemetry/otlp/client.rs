//! The HTTP client that the SDK sends with. The SDK's own clients need an asynchronous runtime, and ignore
//! the environment variables for certificates.

use super::{Warn, answer};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use ureq::Agent;
use ureq::config::Config;
use ureq::http::StatusCode;

#[derive(Clone, Debug)]
pub(super) struct Client {
    agent: Agent,
    /// Why the last request failed. The SDK does not expose the reason.
    failure: Arc<Mutex<Option<String>>>,
    warn: Warn,
    /// The statuses that the user has been warned about. `None` stands for an unreachable collector.
    warned_statuses: Arc<Mutex<HashSet<Option<StatusCode>>>>,
}

impl Client {
    pub(super) fn new(settings: Config, warn: Warn) -> Self {
        Self {
            agent: settings.into(),
            failure: Arc::default(),
            warn,
            warned_statuses: Arc::default(),
        }
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
        let (head, mut body) = self.agent.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        // The rest of the URL can hold a password.
        let uri = request.uri();
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        let collector = format!("{}{port}", uri.host().unwrap_or_default());
        let response = self.exchange(request);
        let status = response.as_ref().ok().map(Response::status);
        let problem = match &response {
            Ok(response) => answer::problem(response).map(|it| format!("{collector} {it}")),
            Err(error) => Some(format!("cannot reach {collector} ({error})")),
        };
        let has_failed = status.is_none_or(|it| !it.is_success());
        if let Some(why) = &problem
            && self.warned_statuses.lock().unwrap_or_else(PoisonError::into_inner).insert(status)
        {
            let retry_note = if has_failed { "; it will be tried again" } else { "" };
            (self.warn)(&format!("{why}{retry_note}"));
        }
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) =
            problem.filter(|_| has_failed);
        Ok(response?)
    }
}
