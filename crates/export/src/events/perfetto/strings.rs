//! Interns strings, so that the file stores each string once, and builds labels and arguments from their ids.

use super::packets::Packets;
use super::proto::{
    self, DebugAnnotation, DebugValue, DefinitionPacket, Interned, InternedData, Label,
};
use kernelscope_trace::Interner;
use kernelscope_trace::attributes::Value;

/// Past this size the tables are reset, and the strings that are still in use are written again.
const MAX_BYTES: usize = 16 << 20;
/// About what a string takes besides its content.
const OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Copy)]
enum Table {
    Categories,
    Names,
    Keys,
    Values,
}

pub(super) struct Strings {
    tables: [Interner<String>; 4],
    bytes: usize,
}

impl Strings {
    /// Starts with empty tables, and tells Perfetto to clear its own.
    pub(super) fn new(out: &mut Packets) -> Self {
        let sequence_flags = Some(proto::INCREMENTAL_STATE_CLEARED);
        out.define(DefinitionPacket { sequence_flags, ..Default::default() });
        Self { tables: Default::default(), bytes: 0 }
    }

    /// Runs `add`, whose strings do not count towards a reset. That suits stacks: the trace's own are all in memory
    /// anyway, and a large model's would otherwise be written again at every step.
    pub(super) fn uncounted<T>(&mut self, add: impl FnOnce(&mut Self) -> T) -> T {
        let (bytes, added) = (self.bytes, add(self));
        self.bytes = bytes;
        added
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    #[inline]
    fn id(&mut self, out: &mut Packets, table: Table, text: &str) -> u64 {
        let known = self.tables[table as usize].get(text);
        known.map_or_else(|| self.add(out, table, text), u64::from)
    }

    #[cold]
    fn add(&mut self, out: &mut Packets, table: Table, text: &str) -> u64 {
        let iid = self.tables[table as usize].intern(text).into();
        let mut data = InternedData::default();
        self.bytes += text.len() + OVERHEAD_BYTES;
        *match table {
            Table::Categories => &mut data.event_categories,
            Table::Names => &mut data.event_names,
            Table::Keys => &mut data.debug_annotation_names,
            Table::Values => &mut data.debug_annotation_string_values,
        } = Some(Interned { iid, name: text.into() });
        out.define(DefinitionPacket { interned_data: Some(data), ..Default::default() });
        iid
    }

    /// A label with no arguments yet.
    pub(super) fn label(&mut self, out: &mut Packets, category: &str, name: &str) -> Label {
        Label {
            category_iids: Some(self.id(out, Table::Categories, category)),
            name_iid: Some(self.id(out, Table::Names, name)),
            debug_annotations: Vec::new(),
        }
    }

    /// An argument that holds others.
    pub(super) fn group(
        &mut self,
        out: &mut Packets,
        key: &str,
        dict_entries: Vec<DebugAnnotation>,
    ) -> DebugAnnotation {
        DebugAnnotation { name_iid: self.id(out, Table::Keys, key), value: None, dict_entries }
    }

    #[inline]
    pub(super) fn argument(
        &mut self,
        out: &mut Packets,
        key: &str,
        value: &Value<'_>,
    ) -> DebugAnnotation {
        let value = match value {
            &Value::Unsigned(number) => DebugValue::Uint(number),
            &Value::Signed(number) => DebugValue::Int(number),
            &Value::Float(number) => DebugValue::Double(number),
            &Value::Bool(truth) => DebugValue::Bool(truth),
            Value::Text(text) => DebugValue::StringIid(self.id(out, Table::Values, text)),
            // As an array, each element would take a line of its own in the viewer.
            Value::List(list) => {
                DebugValue::StringIid(self.id(out, Table::Values, &format!("{list:?}")))
            }
        };
        DebugAnnotation { value: Some(value), ..self.group(out, key, Vec::new()) }
    }
}
