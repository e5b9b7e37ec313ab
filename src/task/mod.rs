//! A task in each of its forms: queued ([`Entry`]), running ([`Seat`]), awaited ([`TaskHandle`]) and handed back
//! ([`Task`]). Nothing here knows the pool, except through [`Owner`].

mod alarm;
mod cell;
mod context;
mod control;
pub mod current;
mod entry;
mod error;
mod handle;
mod names;
mod returned;
mod seat;

pub(crate) use alarm::{Alarm, AlarmGuard, Alarms};
pub(crate) use cell::{JobCell, with_handle};
pub(crate) use context::{Carrier, Context};
pub(crate) use control::{Claim, Control, Crash, Owner, TimerKey, Tracked, Unrun, abort};
pub use entry::Priority;
pub(crate) use entry::{Body, Entry, Extras, Site, Ticket, Timeouts};
pub use error::{Interrupted, JoinError, Panic};
pub use handle::TaskHandle;
pub(crate) use names::{NAME_SLOTS, NameId, Names, OTHER};
pub use returned::{Rejected, Task};
pub(crate) use seat::{Interrupter, RunEnd, Seat};
