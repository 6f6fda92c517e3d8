//! Checks each layout against the headers of its CPython.

use kernelscope_record::cpython::layout::*;
use kernelscope_testkit::cpython;
use std::io::Write;
use std::process::{Command, Stdio};

const INCLUDES: &str = "
#define Py_BUILD_CORE
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <pycore_runtime.h>
#include <pycore_interp.h>
#if PY_MINOR_VERSION >= 11
#include <pycore_frame.h>
#include <pycore_dict.h>
#include <pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <pycore_interpframe.h>
#endif
";

/// C expressions, each with the value that the layout gives it.
#[derive(Default)]
struct Claims(Vec<(String, usize)>);

impl Claims {
    fn value(&mut self, expression: &str, value: usize) {
        self.0.push((expression.into(), value));
    }

    fn fields(&mut self, of: &str, fields: &[(&str, usize)]) {
        fields
            .iter()
            .for_each(|&(field, offset)| self.value(&format!("offsetof({of}, {field})"), offset));
    }

    fn of_frames(&mut self, layout: &Layout) {
        let Layout { minor, thread, frame, .. } = *layout;
        let (of, [previous, code, instruction, locals]) = match minor {
            9 | 10 => ("PyFrameObject", ["f_back", "f_code", "f_lasti", "f_localsplus"]),
            11 | 12 => ("_PyInterpreterFrame", ["previous", "f_code", "prev_instr", "localsplus"]),
            _ => ("_PyInterpreterFrame", ["previous", "f_executable", "instr_ptr", "localsplus"]),
        };
        self.fields(of, &[(previous, frame.previous), (code, frame.code)]);
        self.fields(of, &[(instruction, frame.instruction), (locals, frame.localsplus)]);
        match minor {
            9 | 10 => self.fields("PyThreadState", &[("frame", thread.current_frame)]),
            11 | 12 => self.fields("_PyCFrame", &[("current_frame", thread.current_frame)]),
            _ => self.fields("PyThreadState", &[("current_frame", thread.current_frame)]),
        }
        if let 10..=12 = minor {
            self.fields("PyThreadState", &[("cframe", thread.cframe)]);
            self.fields(
                if minor == 10 { "CFrame" } else { "_PyCFrame" },
                &[("previous", thread.cframe_previous)],
            );
        }
        if minor >= 11 {
            self.fields(of, &[("owner", frame.owner)]);
        }
        if minor == 11 {
            self.fields(of, &[("is_entry", IS_ENTRY)]);
        }
        if layout.has_thread_bytecode() {
            self.fields(of, &[("tlbc_index", TLBC_INDEX)]);
            self.fields("PyCodeObject", &[("co_tlbc", CO_TLBC)]);
            self.fields("_PyCodeArray", &[("entries", TLBC_ENTRIES)]);
        }
        match layout.finalizing {
            Some(offset) => self.fields("_PyRuntimeState", &[("_finalizing", offset)]),
            None => self.fields(
                "_Py_DebugOffsets",
                &[
                    ("free_threaded", DEBUG_FREE_THREADED),
                    ("runtime_state.finalizing", DEBUG_FINALIZING),
                ],
            ),
        }
    }

    fn of_threads(&mut self, layout: &Layout) {
        let ThreadList { interpreters_head, threads_head, thread_id, collecting } =
            layout.thread_list();
        self.fields("PyThreadState", &[("next", NEXT_THREAD)]);
        let runtime = |field| format!("offsetof(_PyRuntimeState, interpreters.{field})");
        self.value(&format!("{} - {}", runtime("main"), runtime("head")), 8);
        if let Some([collector, collecting]) = collecting {
            let of = "_Py_DebugOffsets";
            self.fields(of, &[("runtime_state.interpreters_head", interpreters_head)]);
            self.fields(
                of,
                &[
                    ("interpreter_state.threads_head", threads_head),
                    ("thread_state.thread_id", thread_id),
                ],
            );
            return self
                .fields(of, &[("interpreter_state.gc", collector), ("gc.collecting", collecting)]);
        }
        self.value(&runtime("head"), interpreters_head);
        let head = if layout.minor <= 10 { "tstate_head" } else { "threads.head" };
        self.fields("PyInterpreterState", &[(head, threads_head)]);
        self.fields("PyThreadState", &[("thread_id", thread_id)]);
        let [first, pointer, flag] = ["generations", "generation0", "collecting"]
            .map(|it| format!("offsetof(struct _gc_runtime_state, {it})"));
        self.value(&format!("{pointer} - {first}"), GENERATIONS_BEFORE);
        self.value(&format!("{flag} - {pointer}"), COLLECTING_AFTER);
    }

    fn of_code(&mut self, &Layout { minor, code, .. }: &Layout) {
        let of = "PyCodeObject";
        self.fields(of, &[("co_filename", code.filename), ("co_name", code.name)]);
        self.fields(of, &[("co_firstlineno", code.firstlineno)]);
        self.fields(of, &[(if minor == 9 { "co_lnotab" } else { "co_linetable" }, code.linetable)]);
        if minor <= 10 {
            self.value("sizeof(PyCodeObject)", code.size);
            self.fields(of, &[("co_name", code.qualname), ("co_nlocals", CO_NLOCALS)]);
            self.fields(of, &[("co_cellvars", CO_CELLVARS), ("co_cell2arg", CO_CELL2ARG)]);
        } else {
            self.fields(of, &[("co_qualname", code.qualname), ("co_code_adaptive", code.size)]);
            self.fields(of, &[("_co_firsttraceable", code.firsttraceable)]);
        }
    }

    fn of_objects(&mut self, &Layout { minor, object, .. }: &Layout) {
        self.fields("PyObject", &[("ob_type", object.ob_type)]);
        self.fields("PyVarObject", &[("ob_size", object.ob_size)]);
        self.fields("PyBytesObject", &[("ob_sval", object.ob_sval)]);
        self.fields("PyCellObject", &[("ob_ref", object.ob_ref)]);
        self.fields(
            "PyTypeObject",
            &[("tp_name", object.tp_name), ("tp_basicsize", object.tp_basicsize)],
        );
        self.fields(
            "PyTypeObject",
            &[("tp_dealloc", object.tp_dealloc), ("tp_flags", object.tp_flags)],
        );
        self.fields("PyTypeObject", &[("tp_dictoffset", object.tp_dictoffset)]);
        let tag = if minor <= 13 { "ma_version_tag" } else { "_ma_watcher_tag" };
        self.fields("PyDictObject", &[(tag, object.ma_version_tag), ("ma_keys", object.ma_keys)]);
        self.fields("PyDictObject", &[("ma_values", object.ma_values)]);
        self.fields("PyASCIIObject", &[("length", object.str_length), ("hash", object.str_hash)]);
        self.fields("PyASCIIObject", &[("state", object.str_state)]);
        self.value("sizeof(PyASCIIObject)", object.ascii_size);
        self.value("sizeof(PyCompactUnicodeObject)", object.compact_size);
        if minor >= 11 {
            self.fields("PyHeapTypeObject", &[("ht_cached_keys", object.ht_cached_keys)]);
            self.fields("PyDictValues", &[("values", object.values)]);
            let of = "PyDictKeysObject";
            self.fields(of, &[("dk_log2_index_bytes", DK_LOG2_INDEX_BYTES), ("dk_kind", DK_KIND)]);
            self.fields(of, &[("dk_nentries", DK_NENTRIES), ("dk_indices", DK_INDICES)]);
        }
        if minor >= 13 {
            self.value("-MANAGED_DICT_OFFSET", object.managed_dict);
        }
    }
}

#[test]
fn each_layout_agrees_with_its_headers() {
    let builds = (0..=u8::MAX).flat_map(|minor| [(minor, false), (minor, true)]);
    for layout in builds.filter_map(|(minor, is_free_threaded)| Layout::of(minor, is_free_threaded))
    {
        let mut claims = Claims::default();
        claims.of_frames(&layout);
        claims.of_threads(&layout);
        claims.of_code(&layout);
        claims.of_objects(&layout);

        let version =
            format!("3.{}{}", layout.minor, if layout.is_free_threaded { "t" } else { "" });
        let headers = cpython(&version).join(format!("include/python{version}"));
        let mut compiler = Command::new("cc");
        compiler
            .args(["-fsyntax-only", "-w", "-xc", "-", "-I"])
            .arg(&headers)
            .arg("-I")
            .arg(headers.join("internal"));
        let mut compiler = compiler.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut source = compiler.stdin.take().unwrap();
        writeln!(source, "{INCLUDES}").unwrap();
        for (expression, value) in claims.0 {
            writeln!(
                source,
                "_Static_assert({expression} == {value}, \"{expression} is {value}\");"
            )
            .unwrap();
        }
        drop(source);
        let output = compiler.wait_with_output().unwrap();
        assert!(output.status.success(), "{version}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
