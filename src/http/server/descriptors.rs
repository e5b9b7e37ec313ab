//! How many more files the process may open.

use std::{fs, io};

/// `None` where the OS does not say. This takes one descriptor for a moment.
pub(super) fn spare() -> Option<usize> {
    match read_spare() {
        Ok(spare) => spare,
        #[cfg(target_os = "linux")]
        Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => Some(0),
        Err(_) => None,
    }
}

fn read_spare() -> io::Result<Option<usize>> {
    let limits = fs::read_to_string("/proc/self/limits")?;
    let row = limits.lines().find_map(|line| line.strip_prefix("Max open files"));
    let soft_limit = row.and_then(|row| row.split_whitespace().next()?.parse::<usize>().ok());
    // The listing includes the descriptor that reads it.
    let open = fs::read_dir("/proc/self/fd")?.count().saturating_sub(1);
    Ok(soft_limit.map(|limit| limit.saturating_sub(open)))
}
