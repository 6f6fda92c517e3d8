//! Reads memory that another thread may free. The kernel does the copying, so a bad address is an error and no fault.

use libc::iovec;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::with_exposed_provenance_mut;

/// An aligned block lies in one page, so it is readable if any of its bytes is.
const BLOCK_BYTES: usize = 512;
const MOST_BLOCKS: usize = 256;
/// So many words fit in the smallest pipe, and in one system call.
const WORDS_A_CALL: usize = 256;
/// No user address is this high, so adding an offset to a lower one cannot overflow.
const ADDRESS_LIMIT: usize = 1 << 57;

/// A word that a result was derived from. While all of a result's witnesses hold, the result holds.
#[derive(Clone, Copy)]
pub(super) struct Witness {
    pub(super) address: usize,
    pub(super) value: usize,
}

#[derive(Default)]
pub(super) struct Memory {
    blocks: FxHashMap<usize, Box<[u8; BLOCK_BYTES]>>,
    /// The ends to read and to write, where a seccomp filter refuses `process_vm_readv`.
    pipe: Option<[File; 2]>,
}

impl Memory {
    /// Makes later reads see the memory as it is then.
    pub(super) fn forget(&mut self) {
        self.blocks.clear();
    }

    pub(super) fn bytes(&mut self, address: usize, length: usize) -> Option<Vec<u8>> {
        (address..address.checked_add(length)?).map(|address| self.byte(address)).collect()
    }

    pub(super) fn byte(&mut self, address: usize) -> Option<u8> {
        self.rest_of_block(address)?.first().copied()
    }

    pub(super) fn word(&mut self, address: usize) -> Option<usize> {
        self.rest_of_block(address)?.first_chunk().copied().map(usize::from_ne_bytes)
    }

    /// A word that is null or could be an address.
    pub(super) fn pointer(&mut self, address: usize) -> Option<usize> {
        self.word(address).filter(|&pointer| pointer < ADDRESS_LIMIT)
    }

    fn rest_of_block(&mut self, address: usize) -> Option<&[u8]> {
        let start = address - address % BLOCK_BYTES;
        if !self.blocks.contains_key(&start) {
            let mut block = Box::new([0; BLOCK_BYTES]);
            self.copy(&[range(start, BLOCK_BYTES)], &mut *block)?;
            if self.blocks.len() >= MOST_BLOCKS {
                self.forget();
            }
            self.blocks.insert(start, block);
        }
        Some(&self.blocks[&start][address - start..])
    }

    /// Whether each word has its value now.
    pub(super) fn holds(&mut self, witnesses: &[Witness]) -> bool {
        witnesses.chunks(WORDS_A_CALL).all(|witnesses| {
            let ranges: Vec<_> = witnesses.iter().map(|it| range(it.address, 8)).collect();
            let mut words = vec![0; 8 * witnesses.len()];
            self.copy(&ranges, &mut words).is_some()
                && words
                    .as_chunks()
                    .0
                    .iter()
                    .zip(witnesses)
                    .all(|(word, it)| *word == it.value.to_ne_bytes())
        })
    }

    /// Fills `target` from the ranges, which are as long in all.
    fn copy(&mut self, ranges: &[iovec], target: &mut [u8]) -> Option<()> {
        if self.pipe.is_none() {
            let local = iovec { iov_base: target.as_mut_ptr().cast(), iov_len: target.len() };
            // SAFETY: the kernel writes only to `target`. The thread's id works even after the main thread has exited.
            let copied = unsafe {
                let thread = libc::syscall(libc::SYS_gettid) as libc::pid_t;
                libc::process_vm_readv(thread, &local, 1, ranges.as_ptr(), ranges.len() as _, 0)
            };
            if copied >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
                return (copied as usize == target.len()).then_some(());
            }
            self.pipe = open_pipe();
        }
        let [reader, writer] = self.pipe.as_mut()?;
        // SAFETY: the kernel checks the ranges. A sanitizer would check those of `libc::writev` too, and report them.
        let written = unsafe {
            libc::syscall(libc::SYS_writev, writer.as_raw_fd(), ranges.as_ptr(), ranges.len())
        };
        reader.read_exact(target.get_mut(..usize::try_from(written).ok()?)?).ok()?;
        (written as usize == target.len()).then_some(())
    }
}

fn range(address: usize, length: usize) -> iovec {
    iovec { iov_base: with_exposed_provenance_mut(address), iov_len: length }
}

fn open_pipe() -> Option<[File; 2]> {
    let mut ends = [0; 2];
    // SAFETY: on success, both ends are new descriptors.
    unsafe {
        let is_open = libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK) == 0;
        is_open.then(|| ends.map(|end| File::from_raw_fd(end)))
    }
}

#[cfg(test)]
mod tests {
    use super::{Memory, Witness, open_pipe};

    #[test]
    fn a_bad_address_is_an_error_and_spoils_no_later_read() {
        let words = Box::new([3usize, 4]);
        let address = words.as_ptr().expose_provenance();
        let good = Witness { address: address + 8, value: 4 };
        for pipe in [None, open_pipe()] {
            let mut memory = Memory { pipe, ..Memory::default() };
            assert_eq!(memory.word(8), None);
            assert_eq!(memory.word(usize::MAX - 7), None);
            assert!(!memory.holds(&[good, Witness { address: 8, value: 0 }]));
            assert!(!memory.holds(&[good, Witness { address, value: 4 }]));
            assert!(memory.holds(&[good; 1000]));
            assert_eq!(memory.word(address), Some(3));
        }
    }
}
