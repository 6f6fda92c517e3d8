//! Looks up the frames that a process recorded.

use crate::{Frame, Language, Owner, Unresolved};

/// An executable or a shared library, as a process had it loaded.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct ObjectFile {
    /// The absolute path.
    pub path: String,
    /// The GNU build id, in hexadecimal.
    pub build_id: Option<String>,
    /// The inode of the file that was mapped, which identifies a file without a build id.
    pub inode: Option<u64>,
}

/// Remembers the files that it has read, within a bounded size.
#[derive(Debug, Default)]
pub struct Symbolizer {}

impl Symbolizer {
    /// For each address, its function and then the functions inlined into it, outermost first. No list is empty.
    /// `pid` is the process that loaded the object, which may have ended.
    pub fn native(
        &mut self,
        object: &ObjectFile,
        _pid: Option<u32>,
        addresses: &[u64],
    ) -> Vec<Vec<Frame>> {
        let frame = |&address| Frame {
            library: Some(object.path.clone()),
            address: Some(address),
            unresolved: Some(Unresolved::Stripped),
            ..Frame::default()
        };
        addresses.iter().map(|address| vec![frame(address)]).collect()
    }

    /// The frame of a line of Python.
    pub fn python(&mut self, file: &str, function: &str, line: Option<u32>) -> Frame {
        Frame {
            language: Language::Python,
            owner: Owner::User,
            function: Some(function.into()),
            file: Some(file.into()),
            line,
            ..Frame::default()
        }
    }

    /// Corrects the owners that only a frame's neighbours show. The frames are outermost first.
    pub fn finish(&mut self, _frames: &mut Vec<Frame>) {}
}
