//! Extracts the error or warning from a collector's response. The SDK reads the response, but does not report errors.

use crate::text::printable;
use opentelemetry_http::{Bytes, Response};
use prost::Message;
use ureq::http::header::CONTENT_TYPE;

/// The most characters of a reason that are shown. A gateway can respond with a whole web page.
const MAX_REASON_CHARS: usize = 300;

/// `google.rpc.Status`, the body of an error.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

/// `ExportMetricsServiceResponse`, the body of a success.
#[derive(Message)]
struct Success {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_data_points: i64,
    #[prost(string, tag = "2")]
    error_message: String,
}

/// `summary`, followed by any `reason` as one short line of plain text.
fn with_reason(summary: String, reason: &str) -> String {
    let line = reason.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown: String = line.chars().take(MAX_REASON_CHARS).collect();
    let more = if shown.len() < line.len() { "..." } else { "" };
    if shown.is_empty() { summary } else { format!("{summary}: {}{more}", printable(&shown)) }
}

/// Describes the collector's error or warning. `None` if the collector accepted every point without a warning.
pub(super) fn problem(response: &Response<Bytes>) -> Option<String> {
    let (status, body) = (response.status(), &response.body()[..]);
    if status.is_success() {
        let PartialSuccess { rejected_data_points, error_message } =
            Success::decode(body).ok()?.partial_success?;
        let summary = match rejected_data_points {
            ..=0 if error_message.is_empty() => return None,
            ..=0 => "took the metrics with a warning".into(),
            1 => "rejected 1 data point".into(),
            count => format!("rejected {count} data points"),
        };
        return Some(with_reason(summary, &error_message));
    }
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let decoded =
        content_type.filter(|it| it.contains("protobuf")).and_then(|_| Status::decode(body).ok());
    let reason = decoded.map_or_else(|| String::from_utf8_lossy(body), |it| it.message.into());
    Some(with_reason(format!("answered {status}"), &reason))
}
