//! What can go wrong around QEMU, in words for the user.

use std::io;
use std::path::PathBuf;

/// Why QEMU could not be started or asked. Its `Display` names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no program of this name.
    #[error(
        "cannot run {}: QEMU is not installed; install it (on Debian and Ubuntu, `apt-get install qemu-system-x86`), \
         or set GUPROF_QEMU to its path",
        .0.display()
    )]
    NotInstalled(PathBuf),
    /// QEMU ended before the machine ran, with these words.
    #[error("QEMU did not start: {0}")]
    DidNotStart(String),
    /// KVM cannot be used, for this reason.
    #[error("cannot use KVM: {0}; leave out --kvm")]
    NoKvm(String),
    /// The control socket cannot be made at this path, for this reason.
    #[error("cannot put a socket at {}: {}", .0.display(), .1)]
    Socket(PathBuf, &'static str),
    /// Others could reach the sockets in this folder.
    #[error("{} is not a folder that is yours alone; remove it, or set XDG_RUNTIME_DIR to one that is", .0.display())]
    NotPrivate(PathBuf),
    /// QEMU's monitor refused a command, with these words.
    #[error("QEMU's monitor refused: {0}")]
    Refused(String),
    /// The plugin found itself called from several threads.
    #[error(
        "QEMU ran its CPUs on several threads, and the observer needs one; give it `-accel tcg,thread=single` and no \
         other accelerator"
    )]
    SeveralThreads,
    /// The plugin ran out of numbers.
    #[error(
        "QEMU has over 64 CPUs or holds over 4 million blocks of code; lower -smp, or give `-accel tcg,tb-size=512`"
    )]
    TooMuchToObserve,
    /// The plugin lacks QEMU's own symbols for the first, and the second does without them.
    #[error(
        "this QEMU was stripped of the symbols that the observer needs to {0}; {1}, or use a QEMU that was not \
         stripped, or one that was configured with --enable-modules, as the distributions' are"
    )]
    Stripped(&'static str, &'static str),
    /// The system refused what the text describes.
    #[error("cannot {0}: {1}")]
    Io(String, io::Error),
}

/// For `map_err`: says what was being done.
pub(crate) fn cannot(action: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Io(action.into(), error)
}
