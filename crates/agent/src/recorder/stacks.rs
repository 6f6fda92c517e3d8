//! Caps the stacks that a process defines, and defines the names of the calls that were made from them.

use super::definitions::Definitions;
use super::{FIRST_INTERNED_NAME, define};
use kernelscope_record::attributes::{key, pairs, put, text};
use kernelscope_record::region::Definition;
use kernelscope_record::{CodeId, NameId, StackId, word};

/// How many bytes of regions the process's stacks may take before a definition is refused.
#[derive(Clone, Copy)]
pub(crate) enum Budget {
    Whole = 8 << 20,
    Short = 12 << 20,
    /// The last budget leaves room for the calls of the stacks that the others allow.
    Calls = 14 << 20,
    /// For the one stack that has no frames.
    Last = 1 << 30,
}

pub(crate) struct StackDefinitions<'a>(&'a mut Definitions);

/// Runs `work` under the process's lock, and then writes what `work` has defined.
pub(crate) fn with_definitions<T>(work: impl FnOnce(&mut StackDefinitions<'_>) -> T) -> T {
    define(|definitions| work(&mut StackDefinitions(definitions)))
}

impl StackDefinitions<'_> {
    fn intern(
        &mut self,
        attributes: Vec<u8>,
        budget: Budget,
        new: impl FnOnce(u32) -> Option<Definition>,
    ) -> Option<Definition> {
        let (mut usage, bytes) = (self.0.stacks, 8 * word::COUNT + attributes.len());
        let what = self.0.intern(attributes, |count| {
            let what =
                new(FIRST_INTERNED_NAME + count).filter(|_| usage.bytes < budget as usize)?;
            (usage.count, usage.bytes) = (usage.count + 1, usage.bytes + bytes);
            Some(what)
        });
        self.0.stacks = usage;
        what
    }

    pub(crate) fn code(&mut self, attributes: Vec<u8>, budget: Budget) -> Option<CodeId> {
        match self.intern(attributes, budget, |id| CodeId::new(id).map(Definition::Code))? {
            Definition::Code(id) => Some(id),
            _ => None,
        }
    }

    pub(crate) fn stack(&mut self, attributes: Vec<u8>, budget: Budget) -> Option<StackId> {
        match self.intern(attributes, budget, |id| StackId::new(id).map(Definition::Stack))? {
            Definition::Stack(id) => Some(id),
            _ => None,
        }
    }

    pub(crate) fn text_of(&self, name: NameId) -> Option<String> {
        text(self.0.attributes_of(name)?, key::NAME)
    }
}

/// The name of `call` when it is made from `stack`. A stack that `call` has already is that of a graph's launch.
pub(crate) fn call_from(call: NameId, stack: StackId) -> Option<NameId> {
    with_definitions(|definitions| {
        let mut attributes = Vec::new();
        for (name, value) in pairs(definitions.0.attributes_of(call)?) {
            put(&mut attributes, if name == key::STACK { key::REPLAY_STACK } else { name }, value);
        }
        put(&mut attributes, key::STACK, u64::from(stack.get()));
        match definitions
            .intern(attributes, Budget::Calls, |id| NameId::new(id).map(Definition::Name))?
        {
            Definition::Name(id) => Some(id),
            _ => None,
        }
    })
}
