//! Finds the script or the module that a command line gives to Python. No other argument is ever kept.

use std::ffi::OsString;

/// Programs that start Python, with options of their own first.
const LAUNCHERS: [&str; 16] = [
    "accelerate",
    "conda",
    "deepspeed",
    "env",
    "micromamba",
    "mpiexec",
    "mpirun",
    "nice",
    "numactl",
    "pixi",
    "poetry",
    "srun",
    "taskset",
    "timeout",
    "torchrun",
    "uv",
];
/// Modules that start a script.
const LAUNCHER_MODULES: [&str; 2] = ["torch.distributed.launch", "torch.distributed.run"];

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

/// Whether the word names an interpreter, such as `python` or `/usr/bin/python3.13t`.
fn is_python(word: &str) -> bool {
    let version = file_name(word).strip_prefix("python").map(|it| it.trim_end_matches(['t', 'd']));
    version.is_some_and(|it| it.chars().all(|it| it.is_ascii_digit() || it == '.'))
}

/// Follows the interpreter's own rules for its options.
fn after_python<'a>(words: &[&'a str]) -> Option<&'a str> {
    let mut words = words.iter().copied();
    loop {
        let letters = match words.next()? {
            "-" => return None,
            "--" => return words.next().map(file_name),
            "--check-hash-based-pycs" => words.next().map(|_| "")?,
            word if word.starts_with("--") => "",
            word if word.starts_with('-') => &word[1..],
            script => return Some(file_name(script)),
        };
        // These take the rest of the word as their value, or else the next word.
        let Some(at) = letters.find(['c', 'm', 'W', 'X']) else { continue };
        let value =
            Some(&letters[at + 1..]).filter(|rest| !rest.is_empty()).or_else(|| words.next())?;
        match &letters[at..=at] {
            "c" => return None,
            "m" if LAUNCHER_MODULES.contains(&value) => {
                return after_launcher(&Vec::from_iter(words), true).or(Some(value));
            }
            "m" => return Some(value),
            _ => {}
        }
    }
}

/// A launcher's options are not known, so its script is the first word that looks like one. The search ends at
/// what may be another program, whose arguments are its own.
fn after_launcher<'a>(words: &[&'a str], has_modules: bool) -> Option<&'a str> {
    let mut follows_option = false;
    for (at, &word) in words.iter().enumerate() {
        let (rest, is_option) = (&words[at + 1..], word.starts_with('-'));
        let is_setting = word.contains('=') || word.starts_with(|it: char| it.is_ascii_digit());
        match word {
            "-m" | "--module" if has_modules => {
                return rest.first().copied().filter(|it| !it.starts_with('-'));
            }
            _ if is_python(word) || LAUNCHERS.contains(&file_name(word)) => {
                return find(&words[at..]);
            }
            _ if word.ends_with(".py") && !is_option && !word.contains('=') => {
                return Some(file_name(word));
            }
            "run" | "launch" => {}
            _ if is_option || is_setting || follows_option => {}
            _ => return None,
        }
        follows_option = is_option && !word.contains('=') && word != "--";
    }
    None
}

fn find<'a>(command: &[&'a str]) -> Option<&'a str> {
    let (&program, words) = command.split_first()?;
    match file_name(program) {
        _ if is_python(program) => after_python(words),
        "accelerate" | "deepspeed" | "torchrun" | "uv" => after_launcher(words, true),
        name => LAUNCHERS.contains(&name).then(|| after_launcher(words, false))?,
    }
}

/// The script's file name, or the module's name.
pub(super) fn of(command: &[OsString]) -> Option<String> {
    let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
    find(&Vec::from_iter(words.iter().map(AsRef::as_ref)))
        .filter(|it| !it.is_empty())
        .map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_script_or_the_module_is_found() {
        for (line, script) in [
            ("python train.py --key secret", Some("train.py")),
            (
                "/opt/bin/python3.13t -u -X dev -Wignore -W error src/train.py x.py",
                Some("train.py"),
            ),
            ("python -uX dev train", Some("train")),
            ("python --check-hash-based-pycs never -- -odd.py", Some("-odd.py")),
            ("python -m pkg.train data.py", Some("pkg.train")),
            ("python -umpkg.train", Some("pkg.train")),
            ("python -m torch.distributed.run --nproc-per-node 2 train.py", Some("train.py")),
            (
                "torchrun --standalone --nproc_per_node=8 --rdzv-backend c10d train.py -m 3",
                Some("train.py"),
            ),
            ("torchrun --nnodes 1 -m pkg.train", Some("pkg.train")),
            ("uv run --with numpy python -u train.py", Some("train.py")),
            ("env A=b.py timeout 60 mpirun -np 2 python train.py", Some("train.py")),
            ("srun -m block python train.py", Some("train.py")),
            ("python -c secret.py", None),
            ("python -uc secret train.py", None),
            ("python - secret.py", None),
            ("python -X", None),
            ("env python -c secret.py", None),
            ("env A=1 ./solver secret.py", None),
            ("pythonic train.py", None),
            ("./solver input.py", None),
        ] {
            assert_eq!(find(&Vec::from_iter(line.split(' '))), script, "{line}");
        }
    }
}
