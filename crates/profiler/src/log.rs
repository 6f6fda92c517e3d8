//! The log events of sessions. Their ids, levels, names and fields are a stable interface.

use crate::SessionId;
use tracing::Level;

macro_rules! events {
    ($($id:literal $level:ident $name:ident($($field:ident: $type:ty),*) $message:literal;)*) => {
        $(pub(crate) fn $name(id: Option<SessionId>, $($field: $type),*) {
            tracing::event!(
                name: stringify!($name),
                target: "kernelscope::session",
                Level::$level,
                { event_id = $id as u64, name = stringify!($name), session_id = id.map(tracing::field::display), $($field,)* },
                $message
            );
        })*

        #[cfg(test)]
        const EVENTS: &[(u32, &str, &str, &[&str])] =
            &[$(($id, stringify!($level), stringify!($name), &[$(stringify!($field)),*])),*];
    };
}

events! {
    6000 INFO session_began(session: &str) "began a session";
    6001 INFO session_ended(session: &str, events: u64, failed: u64, invalid: u64, unfinished: u64, wall_ms: Option<f64>)
        "ended a session";
    6002 WARN session_warning(warning: &str, text: &str) "the session's profile has a warning";

    6100 WARN command_failed(command: &str, code: i32, code_name: &str) "a command failed on the device";
    6101 WARN command_distrusted(command: &str, reason: &str) "a command's timestamps cannot be used";
    6102 WARN clock_distrusted(device: &str, rate: f64) "a device's clock does not count nanoseconds";

    6200 INFO export_completed(format: &str, path: Option<&str>, duration_ms: f64) "exported a profile";
    6201 INFO export_cancelled(format: &str, path: Option<&str>) "an export was cancelled";
    6202 ERROR export_failed(format: &str, path: Option<&str>, error: &str) "an export failed";

    6300 INFO streaming_began(path: &str) "began to write the session to a trace file";
    6301 ERROR streaming_failed(path: &str, error: &str) "cannot write the session's trace file";
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_documented_table_is_the_code() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/log-events.md");
        let page = std::fs::read_to_string(page).unwrap().replace('`', "");
        for (id, level, name, fields) in super::EVENTS {
            let row =
                format!("| {id} | {} | {name} | {} |", level.to_lowercase(), fields.join(", "));
            assert!(page.contains(&row), "{row}");
        }
        assert_eq!(page.lines().filter(|it| it.starts_with("| 6")).count(), super::EVENTS.len());
    }
}
