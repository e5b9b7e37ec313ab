//! [`Config`] through serde: as people type it, and as every release has stored it.
//!
//! Text formats name their fields, and carry no version. A positional format such as postcard has no names and no end, and
//! what follows the last field may be the host's own data. So in binary formats:
//!
//! - Version 1 is a struct of the first ten settings.
//! - Version 2 has six more, and says so by ending the text of the tenth in [`VERSION_2`].
//! - Version 3, which is written, is a struct of [`ENVELOPE`]. Its settings are a map of text, so a later setting is only
//!   another key. It begins with `None`, where the others always have a core size.
//!
//! The first ten are `core_threads`, `max_threads`, `keep_alive`, `core_timeout`, `queue`, `growth`, `rejection`,
//! `queue_timeout`, `run_timeout` and `stuck_after`, with durations as text. The six more are `wait_target`,
//! `expect_backlog`, `monitor`, `limit_running`, `limit_queued` and `limit_queued_per_key`. Version 3 is `None`, the
//! byte 3, and pairs such as `"keep_alive": "1m"` or `"limit_running.resize": "2"`. Text formats leave out a table of
//! limits that is empty.

mod duration;
mod exact;
mod keys;
mod parse;
mod read;
mod setting;
mod value;
mod write;

const VERSION_1_FIELDS: usize = 10;
const VERSION_2_FIELDS: usize = 16;
const VERSION_2: &str = ";v2";

const VERSION: u8 = 3;
/// The fields of version 3: `None`, [`VERSION`], and the settings. An entry of a table has the key `table.name`.
const ENVELOPE: [&str; 3] = ["format_reserved", "format_version", "format_settings"];
