//! Reads ranges' names: finds the operation that a name stands for, and removes its ids, so that ranges which differ only
//! in an id can share a row.
//!
//! Only a value that the name labels as an id is removed. A bare number, as in `layer 2`, is part
//! of the name.

use std::borrow::Cow;
use std::ops::Range;

/// XLA runs each of its hundreds of compiler passes on every module. In the ranges with these
/// prefixes, the module counts as an id.
const XLA_PASSES: [&str; 2] = ["XlaPass:#", "XlaPassPipeline:#"];
/// JAX numbers each instance of this pass, after a hyphen.
const NUMBERED_PASS: &str = "XlaPass:#name=apply-xla-transforms";
/// What follows PyTorch's `seq`. Elsewhere, `seq` is as likely to be a sequence's length.
const PYTORCH_OP_ID: &str = ", op_id = ";
/// PyTorch's profiler names each step so, and adds `#` and the step's number.
const PYTORCH_STEP: &str = "ProfilerStep";
/// What can stand between fields, the longest first.
const SEPARATORS: [&str; 5] = [", ", "; ", ",", ";", " "];

/// The operation that XLA runs in a range of this name: the program's name for it, or else the compiler's.
pub fn operation(range: &[u8]) -> Option<&str> {
    let fields = str::from_utf8(range.strip_prefix(b"TSL:Thunk:#")?).ok()?;
    // The program's name can hold commas.
    let (own, rest) = fields.split_once("hlo_op=")?;
    own.strip_prefix("name=")
        .and_then(|it| it.strip_suffix(','))
        .or_else(|| rest.split([',', '#']).next())
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_id_label(label: &str) -> bool {
    let label = label.strip_suffix('s').unwrap_or(label);
    let last_word = label.rsplit('_').next().unwrap_or(label);
    let is_camel_case = ["Id", "ID"].into_iter().any(|suffix| {
        label.strip_suffix(suffix).is_some_and(|stem| stem.ends_with(char::is_lowercase))
    });
    last_word.eq_ignore_ascii_case("id") || is_camel_case
}

/// The length of the number, address, UUID or list of numbers that `text` starts with.
fn id_length(text: &str) -> Option<usize> {
    if text.starts_with('[') {
        // A long name is truncated, and can end inside its list.
        let length = text.find(']').map_or(text.len(), |end| end + 1);
        let is_in_list = |it: char| it.is_ascii_digit() || "[](), -".contains(it);
        return text[..length].chars().all(is_in_list).then_some(length);
    }
    let length = text.find(|it| !is_in_word(it) && !"-.".contains(it)).unwrap_or(text.len());
    let value = &text[..length];
    let digits = value.strip_prefix("0x").unwrap_or(value);
    let is_decimal = digits.trim_start_matches('-').chars().all(|it| it.is_ascii_digit());
    // A short word, such as `a100` or `bf16`, can be all hexadecimal digits.
    let is_hexadecimal = digits.chars().all(|it| it.is_ascii_hexdigit() || it == '-')
        && (digits.len() >= 8 || digits.len() < value.len());
    (value.contains(|it: char| it.is_ascii_digit()) && (is_decimal || is_hexadecimal))
        .then_some(length)
}

/// The label and value around the `=` or `:` at `sign`, if they are an id's.
fn id_field(name: &str, sign: usize) -> Option<Range<usize>> {
    let before = name[..sign].trim_end_matches(' ');
    let start = before.trim_end_matches(is_in_word).len();
    let value = name[sign + 1..].trim_start_matches(' ');
    let length = match &before[start..] {
        "module" if XLA_PASSES.iter().any(|pass| before.contains(pass)) => {
            value.find([',', '#']).unwrap_or(value.len())
        }
        "seq" => id_length(value).filter(|&length| value[length..].starts_with(PYTORCH_OP_ID))?,
        label if is_id_label(label) => id_length(value)?,
        _ => return None,
    };
    Some(start..name.len() - value.len() + length)
}

/// `name` without its labelled ids: `aten::add` for `aten::add, seq = 12, op_id = 55`.
pub fn without_ids(name: &str) -> Cow<'_, str> {
    let step = name.strip_prefix(PYTORCH_STEP).and_then(|it| it.strip_prefix('#'));
    if step.is_some_and(|number| number.parse::<u64>().is_ok()) {
        return PYTORCH_STEP.into();
    }
    let Some((domain, rest)) = name.split_once(NUMBERED_PASS) else {
        return without_id_fields(name);
    };
    let number = rest.strip_prefix('-').filter(|it| it.starts_with(|it: char| it.is_ascii_digit()));
    let rest = number.map_or(rest, |it| it.trim_start_matches(|it: char| it.is_ascii_digit()));
    without_id_fields(&[domain, NUMBERED_PASS, rest].concat()).into_owned().into()
}

fn without_id_fields(name: &str) -> Cow<'_, str> {
    let (mut kept, mut from, mut first_label) = (String::new(), 0, None);
    for (sign, _) in name.match_indices(['=', ':']) {
        let Some(field) = id_field(name, sign).filter(|field| field.start >= from) else {
            continue;
        };
        first_label.get_or_insert(name[field.start..sign].trim_end());
        kept += &name[from..field.start];
        from = field.end;
        // One separator is removed with the field: the one before it, or else the one after.
        if let Some(separator) = SEPARATORS.into_iter().find(|it| kept.ends_with(it)) {
            kept.truncate(kept.len() - separator.len());
        } else if let Some(separator) = SEPARATORS.iter().find(|it| name[from..].starts_with(*it)) {
            from += separator.len();
        }
    }
    let Some(first_label) = first_label else { return name.into() };
    kept += &name[from..];
    // XLA puts its fields between `:#` and `#`.
    match kept.strip_suffix(":##").unwrap_or(&kept) {
        "" => first_label.into(),
        kept => kept.to_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::without_ids;

    #[test]
    fn an_operation_goes_by_the_programs_name_for_it() {
        let ranges = [
            "TSL:Thunk:#name=jit(f)/mlp/dot_general,hlo_op=gemm_fusion_dot,unique_hlo_op_id=17179869190#",
            "TSL:Thunk:#name=jit(f)/ab,bc->ac,hlo_op=fusion#",
            "TSL:Thunk:#hlo_op=copy.1,unique_hlo_op_id=4294967297#",
            "TSL:Thunk:#hlo_op=wrapped_tanh#",
            "TSL:XlaModule:#hlo_module=jit_f#",
        ];
        assert_eq!(
            ranges.map(|it| super::operation(it.as_bytes())),
            [
                Some("jit(f)/mlp/dot_general"),
                Some("jit(f)/ab,bc->ac"),
                Some("copy.1"),
                Some("wrapped_tanh"),
                None
            ]
        );
    }

    #[test]
    fn labelled_ids_go() {
        for (name, expected) in [
            ("TSL:XlaPass:#name=cse,module=jit_f,program_id=12#", "TSL:XlaPass:#name=cse#"),
            (
                "TSL:XlaPassPipeline:#name=post-fusion optimization,module=fusion.3,program_id=7#",
                "TSL:XlaPassPipeline:#name=post-fusion optimization#",
            ),
            (
                "TSL:XlaPass:#name=apply-xla-transforms-104,module=jit_f,program_id=1#",
                "TSL:XlaPass:#name=apply-xla-transforms#",
            ),
            (
                "TSL:Thunk:#hlo_op=fusion.5,unique_hlo_op_id=60129542187#",
                "TSL:Thunk:#hlo_op=fusion.5#",
            ),
            ("TSL:XlaCompile:#module=jit_f,program_id=1#", "TSL:XlaCompile:#module=jit_f#"),
            ("XlaModule:#hlo_module=jit_f,program_id=3#", "XlaModule:#hlo_module=jit_f#"),
            ("Run:#run_id=-48,device=0#", "Run:#device=0#"),
            ("Run:#run_id=48#", "Run"),
            ("aten::add, seq = 12, op_id = 55", "aten::add"),
            ("aten::add, op_id = 56", "aten::add"),
            (
                "aten::mm, op_id = 9, sizes = [[2, 3], [3, 4]], input_op_ids = [(7,0), (0,-1)]",
                "aten::mm, sizes = [[2, 3], [3, 4]]",
            ),
            ("aten::cat, op_id = 9, input_op_ids = [(7,0), (8", "aten::cat"),
            ("décode requestId: 0x7f3a", "décode"),
            ("serve(id=123e4567-e89b-12d3-a456-426614174000, batch=8)", "serve(batch=8)"),
            ("ID=4", "ID"),
            ("ProfilerStep#551", "ProfilerStep"),
        ] {
            assert_eq!(without_ids(name), expected);
            assert_eq!(without_ids(expected), expected, "the row's own name finds the row");
        }
    }

    #[test]
    fn all_else_stays() {
        for name in [
            "",
            "=",
            "id=",
            "é:é=é",
            "layer 1",
            "conv1",
            "layer=3",
            "attention, seq = 128",
            "grid=256 GRID=4 valid: 1",
            "load model_id=resnet50",
            "gpu_id=a100",
            "id=1.5",
            "ids=[query, key]",
            "thread_id::get",
            "forward module=encoder",
            "Thunk:#hlo_op=fusion.1#",
        ] {
            assert_eq!(without_ids(name), name);
        }
    }
}
