//! Whom a task is for.

use std::fmt::{self, Display, Write};
use std::hash::Hash;

use super::Key;

/// A longer name is cut to this many bytes.
const NAME_BYTES: usize = 63;

/// A tenant's identity, and its name for findings. The name is kept in place, since every task of the tenant brings a copy.
#[derive(Clone, Copy)]
pub(crate) struct Tenant {
    pub(crate) key: Key,
    len: u8,
    name: [u8; NAME_BYTES],
}

impl Tenant {
    #[inline]
    pub(crate) fn of(id: impl Hash + Display) -> Self {
        let mut tenant = Self { key: Key::of(&id), len: 0, name: [0; NAME_BYTES] };
        // An error means that the name has been cut.
        _ = write!(tenant, "{id}");
        tenant
    }
}

impl Write for Tenant {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let free = &mut self.name[self.len.into()..];
        let fits = (0..=text.len().min(free.len())).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        free[..fits].copy_from_slice(&text.as_bytes()[..fits]);
        self.len += fits as u8;
        if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.name[..self.len.into()]))
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}
