//! Who may read and write a file.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

/// Gives `to` the owner, group, access control list and mode of `from`, as far as this user may.
pub(crate) fn copy_access(from: &File, to: &File) -> io::Result<()> {
    const ACL: &std::ffi::CStr = c"system.posix_acl_access";
    const GROUP_BITS: u32 = 0o070;
    let metadata = from.metadata()?;
    let has_group = fchown(to, None, Some(metadata.gid())).is_ok();
    let mut acl = vec![0u8; 64 << 10];
    // SAFETY: the descriptors are open, and the buffer has the room that is stated.
    unsafe {
        let place = acl.as_mut_ptr().cast();
        match libc::fgetxattr(from.as_raw_fd(), ACL.as_ptr(), place, acl.len()).try_into() {
            Ok(bytes) if has_group => {
                libc::fsetxattr(to.as_raw_fd(), ACL.as_ptr(), place, bytes, 0)
            }
            _ => libc::fremovexattr(to.as_raw_fd(), ACL.as_ptr()),
        };
    }
    // A different group gets only the rights that everybody had.
    let mode = metadata.mode() & 0o777;
    let mode = if has_group { mode } else { mode & !GROUP_BITS | (mode << 3) & GROUP_BITS };
    to.set_permissions(Permissions::from_mode(mode))?;
    drop(fchown(to, Some(metadata.uid()), None));
    Ok(())
}
