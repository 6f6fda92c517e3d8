//! The [pages](kernelscope_record::control::user_page) of the job's other users.

use super::arenas::Arenas;
use kernelscope_record::Loss;
use kernelscope_record::broker::Grant;
use kernelscope_record::control::Control;
use rustix::fs::{MemfdFlags, memfd_create};
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io;

#[derive(Debug)]
struct UserPage {
    file: File,
    offset: u64,
    mapping: Control,
}

impl UserPage {
    /// The page goes in the user's arena, where readers find it if the launcher is killed. On a
    /// full disk it goes in memory, so that the user's losses are still counted.
    fn create(user: u32, control: &Control, arenas: &Arenas) -> io::Result<Self> {
        if let Ok(((mapping, offset), file)) =
            arenas.with_users(user, control, |arena| arena.add_user_page(control))
        {
            return Ok(Self { file, offset, mapping });
        }
        let file = File::from(memfd_create("kernelscope-user-page", MemfdFlags::CLOEXEC)?);
        file.set_len(Control::BYTES as u64)?;
        Ok(Self { mapping: control.create_user_page(&file, 0)?, file, offset: 0 })
    }
}

#[derive(Debug, Default)]
pub(super) struct UserPages(BTreeMap<u32, UserPage>);

impl UserPages {
    pub(super) fn grant(
        &mut self,
        user: u32,
        control: &Control,
        arenas: &Arenas,
    ) -> Result<Grant, Loss> {
        let page = match self.0.entry(user) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(UserPage::create(user, control, arenas)?),
        };
        Ok(Grant { file: page.file.try_clone()?, offset: page.offset })
    }

    pub(super) fn exchange_with(&self, control: &Control) {
        self.0.values().for_each(|page| control.exchange_with(&page.mapping));
    }
}
