//! The log events. Their ids, levels, names and fields are a stable interface.

use std::time::Duration;
use tracing::Level;

/// Emits the events of one backend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Log {
    pub(crate) backend: &'static str,
}

/// A time in the log's unit.
#[inline]
pub(crate) fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Whether any subscriber may be enabled at `level`. Used to skip fields that are costly to
/// compute.
#[inline]
pub(crate) fn wants(level: Level) -> bool {
    tracing::level_filters::LevelFilter::current() >= level
}

impl Log {
    /// Logs the operation counts and the resource usage.
    pub(crate) fn usage(self, it: &crate::Statistics) {
        self.performance_metrics(it.operations, it.success_percent, it.mean_ms);
        self.resource_usage(it.buffers, it.textures, it.pipelines, it.memory_bytes);
    }
}

macro_rules! events {
    ($($id:literal $level:ident $name:ident($($field:ident: $type:ty),*) $message:literal;)*) => {
        impl Log {$(
            #[inline]
            pub(crate) fn $name(self, $($field: $type),*) {
                tracing::event!(
                    name: stringify!($name),
                    target: "kernelscope::runtime",
                    Level::$level,
                    { event_id = $id as u64, name = stringify!($name), backend = self.backend, $($field,)* },
                    $message
                );
            }
        )*}

        #[cfg(test)]
        const EVENTS: &[(u32, &str, &str, &[&str])] =
            &[$(($id, stringify!($level), stringify!($name), &[$(stringify!($field)),*])),*];
    };
}

events! {
    5000 INFO command_stream_initialized(architecture: &str, device: &str, optimal_streams: usize, max_concurrent: usize)
        "streams are ready";
    5001 DEBUG stream_created(stream_id: u64, priority: &str, flags: &str) "created a stream";
    5002 DEBUG stream_group_created(group_name: &str, stream_count: usize) "created a group of streams";
    5003 TRACE command_executed(operation: &str, stream_id: u64, duration_ms: Option<f64>) "a stream ran an operation";
    5004 DEBUG execution_graph_completed(node_count: usize, level_count: usize) "a graph has finished";
    5005 TRACE idle_streams_cleaned_up(count: usize) "reclaimed the queues of idle streams";
    5006 INFO command_stream_disposed(total_streams: u64, total_commands: u64) "streams are shut down";

    5100 INFO event_manager_initialized(max_events: usize, timing_pool: usize, sync_pool: usize) "events are ready";
    5101 TRACE timing_event_created(gpu_event_id: u64, handle: u64) "gave out a timing event";
    5102 TRACE sync_event_created(gpu_event_id: u64, handle: u64) "gave out a sync event";
    5103 DEBUG timing_pair_created(start_event_id: u64, end_event_id: u64) "gave out a timing pair";
    5104 TRACE event_recorded(gpu_event_id: u64, command_queue: u64) "put an event on a stream";
    5105 TRACE elapsed_time_measured(start_event: u64, end_event: u64, elapsed_ms: f64)
        "read the device time between two events";
    5106 DEBUG operation_measured(operation: &str, gpu_ms: f64, cpu_ms: f64, overhead_ms: f64) "measured an operation";
    5107 INFO profiling_session_completed(session_id: impl tracing::Value, mean_ms: f64, min_ms: f64, max_ms: f64, p95_ms: f64, ops_per_s: Option<f64>)
        "finished a benchmark";
    5108 WARN high_event_usage(active_events: usize, max_events: usize) "nearly all events are in use";
    5109 INFO event_manager_disposed(total_events: u64) "events are shut down";

    5200 INFO error_handler_initialized(architecture: &str) "recovery is ready";
    5201 WARN error_retry_attempt(retry_count: u32, max_retries: u32, delay_ms: f64, error: impl tracing::Value)
        "retrying after a transient error";
    5202 WARN memory_retry_attempt(retry_count: u32) "retrying after freeing memory";
    5203 ERROR circuit_breaker_opened(duration_s: f64) "the device keeps failing, so work fails fast for a while";
    5204 INFO circuit_breaker_reset() "the device works again";
    5205 WARN memory_error_recovery(operation_name: &str) "out of memory; freeing what can be freed";
    5206 WARN device_error_recovery(operation_name: &str) "the device was lost; reopening it";
    5207 INFO cpu_fallback(operation_name: &str) "running on the CPU instead";
    5208 INFO unified_memory_cleanup() "freed pooled unified memory";
    5209 INFO discrete_memory_cleanup() "freed pooled, mirrored and staging memory of a discrete device";
    5210 DEBUG operation_completed(operation_name: &str, elapsed_ms: f64) "an operation needs no more recovery";

    5300 INFO execution_context_initialized(architecture: &str, device: &str) "the runtime is open";
    5301 DEBUG execution_operation_completed(operation_id: u64, duration_ms: f64) "an operation succeeded";
    5302 ERROR execution_operation_failed(operation_id: u64, duration_ms: f64) "an operation failed";
    5303 TRACE resource_tracked(resource_id: u64, resource_type: &str, size_bytes: Option<u64>) "tracking a resource";
    5304 TRACE resource_untracked(resource_id: u64) "released a resource";
    5305 INFO execution_paused() "paused";
    5306 INFO execution_resumed() "resumed";
    5307 DEBUG execution_context_stats(operations: u64, resources: usize, active_ops: usize, success_percent: Option<f64>)
        "the runtime's figures";
    5308 INFO execution_context_disposed(operations: u64, resources: usize, uptime_s: f64) "the runtime is closed";

    5400 INFO event_pool_initialized(timing_size: usize, sync_size: usize) "the event pools are filled";
    5401 TRACE timing_event_reused(event_handle: u64) "took a timing event from its pool";
    5402 TRACE timing_event_created_new(event_handle: u64) "made a new timing event";
    5403 TRACE timing_event_returned(event_handle: u64) "returned a timing event to its pool";
    5404 DEBUG pool_maintenance_cleaned(total_cleaned: usize, timing_cleaned: usize, sync_cleaned: usize)
        "trimmed the event pools";
    5405 INFO event_pool_disposed(created: u64, reused: u64, reuse_ratio: Option<f64>) "the event pools are emptied";

    5500 TRACE command_encoder_created(command_buffer: u64) "began encoding";
    5501 TRACE pipeline_state_set(pipeline_state: u64, encoder: u64) "set a pipeline";
    5502 TRACE buffer_bound(buffer: u64, offset: usize, index: usize, encoder: u64) "bound a buffer";
    5503 TRACE constant_data_set(size_bytes: u64, index: usize, encoder: u64) "set constant bytes";
    5504 DEBUG threadgroups_dispatched(grid_w: usize, grid_h: usize, grid_d: usize, tg_w: usize, tg_h: usize, tg_d: usize)
        "encoded a dispatch";
    5505 TRACE encoding_ended(encoder: u64, command_count: usize) "ended encoding";
    5506 TRACE command_encoder_disposed(command_count: usize, duration_ms: f64) "an encoder is gone";

    5600 INFO performance_metrics(operations: u64, success_percent: Option<f64>, mean_ms: Option<f64>)
        "operations so far";
    5601 INFO resource_usage(buffers: usize, textures: usize, pipelines: usize, memory_bytes: u64) "resources in use";
    5602 WARN health_check_failed(issue_count: usize) "a health check found issues";
    5603 INFO diagnostic_report_generated(health: &str, architecture: &str, active_ops: usize)
        "made a diagnostic report";
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_documented_table_is_the_code() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/log-events.md");
        let page = std::fs::read_to_string(page).unwrap().replace('`', "");
        let cells =
            |row: &str| row.split('|').skip(1).take(4).map(str::trim).collect::<Vec<_>>().join("|");
        let documented: Vec<_> =
            page.lines().filter(|it| it.starts_with("| 5")).map(cells).collect();
        let coded = super::EVENTS.iter().map(|(id, level, name, fields)| {
            format!("{id}|{}|{name}|{}", level.to_lowercase(), fields.join(", "))
        });
        assert_eq!(documented, coded.collect::<Vec<_>>());
        assert_eq!(documented.len(), 54);
    }
}
