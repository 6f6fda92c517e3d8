//! Figures in the units that people read, to three significant digits.

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let number = if unit == 0 { format!("{value:.0}") } else { significant(value) };
    format!("{number} {}", units[unit])
}

/// A number with three significant digits, or all that are before its point.
pub fn significant(value: f64) -> String {
    let decimals = match value {
        99.95.. => 0,
        9.995.. => 1,
        0.09995.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

/// A time, such as `15.8 µs`.
pub fn duration(ns: f64) -> String {
    match ns / 1e9 {
        seconds @ 36_000.0.. => format!("{} h", significant(seconds / 3600.0)),
        _ => scaled(ns, &["ns", "µs", "ms", "s"]),
    }
}

/// A size in decimal units, such as `16.8 MB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, &["B", "kB", "MB", "GB", "TB", "PB", "EB"])
}

/// A whole number with its thousands marked.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A count and its noun, such as `1 command` or `2 commands`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = if number == 1 {
        ""
    } else if noun.ends_with('s') || noun.ends_with("ch") {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{ending}", count(number))
}

/// The text with a capital as its first letter.
pub fn sentence(mut text: String) -> String {
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

/// A large number, such as `1.10 G`.
pub fn magnitude(number: u64) -> String {
    scaled(number as f64, &["", "k", "M", "G", "T", "P", "E"]).trim_end().into()
}

/// A share from 0 to 1, in percent. One that is not nothing never reads as that.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.005 { "<1%".into() } else { format!("{:.0}%", 100.0 * share) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_moves_to_the_next_unit() {
        let shown =
            [0.0, 999.4, 999.5, 9994.0, 9996.0, 99_960.0, 1.5e9, 4e12, 7.2e13].map(duration);
        let right = [
            "0 ns", "999 ns", "1.00 µs", "9.99 µs", "10.0 µs", "100 µs", "1.50 s", "4000 s",
            "20.0 h",
        ];
        assert_eq!(shown, right);
        assert_eq!([bytes(16 << 20), bytes(u64::MAX)], ["16.8 MB", "18.4 EB"]);
    }

    #[test]
    fn counts_are_grouped() {
        assert_eq!([0, 999, 1000, 1_002_003].map(count), ["0", "999", "1,000", "1,002,003"]);
        assert_eq!([counted(1, "event"), counted(2, "process")], ["1 event", "2 processes"]);
    }
}
