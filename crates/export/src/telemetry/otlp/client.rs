//! The HTTP client that the SDK sends with. Its own ones bring an asynchronous runtime, and read
//! none of the variables for certificates.

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use std::sync::{Arc, Mutex, Once, PoisonError};
use ureq::Agent;
use ureq::config::Config;

#[derive(Clone, Debug)]
pub(super) struct Client {
    agent: Agent,
    /// Why the last request failed. The SDK keeps that to itself.
    failure: Arc<Mutex<Option<String>>>,
    on_failure: fn(&str),
    first_failure: Arc<Once>,
}

impl Client {
    pub(super) fn new(settings: Config, on_failure: fn(&str)) -> Self {
        let (failure, first_failure) = (Arc::default(), Arc::new(Once::new()));
        Self { agent: settings.into(), failure, on_failure, first_failure }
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
        let failure = match response.as_ref().map(Response::status) {
            Ok(status) if status.is_success() => None,
            Ok(status) => Some(format!("{collector} answered {status}")),
            Err(error) => Some(format!("cannot reach {collector} ({error})")),
        };
        if let Some(why) = &failure {
            self.first_failure.call_once(|| (self.on_failure)(why));
        }
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = failure;
        Ok(response?)
    }
}
