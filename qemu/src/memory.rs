//! Reads a guest's virtual memory through a monitor that is kept for that, so that another process can too.

use crate::Error;
use crate::error::cannot;
use crate::qmp::Qmp;
use serde_json::json;
use std::os::unix::net::UnixStream;
use std::path::Path;
use tempfile::NamedTempFile;

/// A connection to that monitor, which serves one at a time.
pub struct Memory {
    monitor: Qmp,
    /// QEMU only copies memory to files.
    copy: NamedTempFile,
}

impl Memory {
    /// `socket` is [`crate::Vm::memory_socket`] or [`crate::Running::memory_socket`].
    pub fn open(socket: &Path) -> Result<Self, Error> {
        let monitor = Qmp::greet(UnixStream::connect(socket).map_err(cannot("reach QEMU's monitor"))?)?;
        Ok(Self { monitor, copy: NamedTempFile::new().map_err(cannot("create a temporary file"))? })
    }

    /// How many CPUs the machine has.
    pub fn cpus(&mut self) -> Result<usize, Error> {
        Ok(self.monitor.execute("query-cpus-fast", json!({}))?.as_array().map_or(0, Vec::len))
    }

    /// Reads through the page tables that `cpu` has now. It fails unless every byte is mapped.
    pub fn read(&mut self, cpu: usize, address: u64, len: u64) -> Result<Vec<u8>, Error> {
        // QEMU 7.2 takes only signed numbers.
        let file = self.copy.path().to_string_lossy();
        let request = json!({ "val": address as i64, "size": len, "filename": file, "cpu-index": cpu });
        self.monitor.execute("memsave", request)?;
        let bytes = std::fs::read(&self.copy).map_err(cannot("read QEMU's copy of the memory"))?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(Error::Refused("it copied only a part".into())) }
    }
}
