//! What the screen shows, and the keys that change it.

use super::watch::{RECENT, Watch};
use crossterm::event::KeyCode;
use kernelscope_analysis::units::duration;
use kernelscope_export::table::BOLD;
use kernelscope_export::table::live::{Order, warning};
use kernelscope_export::text::shortened;
use std::time::Duration;

const ORDERS: [(Order, &str); 4] = [
    (Order::RecentTime, "busy"),
    (Order::TotalTime, "total"),
    (Order::Count, "count"),
    (Order::Name, "name"),
];
/// Figures that are older than this are marked as stale.
const STALE: Duration = Duration::from_secs(1);
/// How many calls are shown below the commands.
const FEW_CALLS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Frame {
    order: usize,
    /// How many lines of the tables have been scrolled past, and how many fit on a page.
    scrolled: usize,
    page: usize,
    shows_calls: bool,
}

impl Frame {
    pub(super) fn press(&mut self, key: KeyCode) {
        self.scrolled = match key {
            KeyCode::Down | KeyCode::Char('j') => self.scrolled.saturating_add(1),
            KeyCode::Up | KeyCode::Char('k') => self.scrolled.saturating_sub(1),
            KeyCode::PageDown => self.scrolled.saturating_add(self.page),
            KeyCode::PageUp => self.scrolled.saturating_sub(self.page),
            KeyCode::End => usize::MAX,
            KeyCode::Home => 0,
            KeyCode::Char('s') => {
                self.order = (self.order + 1) % ORDERS.len();
                0
            }
            KeyCode::Char('h') => {
                self.shows_calls = !self.shows_calls;
                0
            }
            _ => self.scrolled,
        };
    }

    pub(super) fn lines(&mut self, watch: &Watch, columns: usize, rows: usize) -> Vec<String> {
        let silence = Some(watch.silence()).filter(|&it| it > STALE);
        let silence = silence.map(|it| {
            format!("The recording has not answered for {} s; is it stopped?", it.as_secs())
        });
        let Some((answer, view)) = watch.latest() else {
            return warning(&silence.unwrap_or_default(), columns);
        };
        let (program, elapsed) =
            (shortened(&answer.program, 40), duration(answer.elapsed_ns as f64));
        let title =
            shortened(&format!("{program}, recording for {elapsed}"), columns.saturating_sub(9));
        let mut lines = vec![format!("{BOLD}Program{BOLD:#}  {title}")];
        lines.extend(view.devices(columns));
        lines.extend(view.outstanding(rows / 5, columns));
        let waiting = view.now.series.is_empty().then(|| "No GPU work has ended yet.".into());
        for text in silence.into_iter().chain(view.warnings()).chain(waiting) {
            lines.extend(warning(&text, columns));
        }

        let (order, sorted_by) = ORDERS[self.order];
        let mut table = view.table(!self.shows_calls, order, usize::MAX, columns);
        let mut body = table.split_off(table.len().min(2));
        lines.extend(table);
        self.page = rows.saturating_sub(lines.len() + 1);
        if !self.shows_calls && body.len() + FEW_CALLS + 3 <= self.page {
            body.extend(view.table(false, order, FEW_CALLS, columns));
        }
        self.scrolled = self.scrolled.min(body.len().saturating_sub(self.page));
        lines.extend(body.into_iter().skip(self.scrolled));
        lines.resize(rows.saturating_sub(1), String::new());

        let other = if self.shows_calls { "device" } else { "host" };
        let keys = format!(
            "q quit  s sort: {sorted_by}  h {other}  ↑↓ scroll  Rates and means: last {} s",
            RECENT.as_secs()
        );
        let dim = anstyle::Style::new().dimmed();
        lines.push(format!("{dim}{}{dim:#}", String::from_iter(keys.chars().take(columns))));
        lines
    }
}
