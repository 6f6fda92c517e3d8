//! What a collector's answer says went wrong. The SDK reads it, and tells nobody.

use crate::text::printable;
use opentelemetry_http::{Bytes, Response};
use prost::Message;
use ureq::http::header::CONTENT_TYPE;

/// The characters of a reason that are shown. A gateway can answer with a whole page.
const LONGEST_REASON: usize = 300;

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
    let shown: String = line.chars().take(LONGEST_REASON).collect();
    let more = if shown.len() < line.len() { "..." } else { "" };
    if shown.is_empty() { summary } else { format!("{summary}: {}{more}", printable(&shown)) }
}

/// What the collector did, unless it took every point and had nothing to say.
pub(super) fn complaint(response: &Response<Bytes>) -> Option<String> {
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
    let sort = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let decoded = sort.filter(|it| it.contains("protobuf")).and_then(|_| Status::decode(body).ok());
    let reason = decoded.map_or_else(|| String::from_utf8_lossy(body), |it| it.message.into());
    Some(with_reason(format!("answered {status}"), &reason))
}
