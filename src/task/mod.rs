//! A task in each of its forms: queued ([`Entry`]), running ([`RunContext`]), awaited ([`TaskHandle`]) and handed back
//! ([`Task`]). Nothing here knows the engine, except through [`Owner`].

mod attachments;
mod cell;
mod context;
mod control;
mod coop;
pub mod current;
mod directory;
mod entry;
mod error;
mod handle;
mod names;
mod owner;
mod returned;
mod run;
mod run_context;
mod run_deadline;
mod span;
mod tenant;
mod timeouts;

pub(crate) use attachments::{Attachments, Key, TaskLabel, Ticket};
pub(crate) use cell::{ClosureCell, NewTask, with_handle};
pub(crate) use context::{Context, ContextPropagator};
pub(crate) use control::{Control, Crash, DropReason, Interest, Position, SlotId, Took, Tracked, Whereabouts};
pub(crate) use coop::Budget;
pub(crate) use directory::{Listing, find_pool};
pub use entry::Priority;
pub(crate) use entry::{Body, Entry, Offered, Permit, Site, Tag};
pub use error::{Interrupted, JoinError, Panic};
pub use handle::TaskHandle;
pub(crate) use names::{NAME_SLOTS, NameId, Names, OTHER};
pub(crate) use owner::{CallerRun, Owner, Place, RunOnCaller, TimerKey, withdraw};
pub use returned::{Rejected, Task};
pub(crate) use run::{Ending, Runner, drop_unrun, run};
pub(crate) use run_context::{Interrupter, Manner, RunContext, Wait, WorkerId};
pub(crate) use span::Span;
pub(crate) use tenant::Tenant;
pub(crate) use timeouts::{OwnTimeouts, Timeout, Timeouts};
