//! A Redis stream that takes what a pool cannot, and gives it back when there is room.

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use glasspool::{Rejection, Runnable, ThreadPool};
use redis::streams::StreamRangeReply;
use redis::{Client, Commands, Connection, RedisResult};

/// The handler runs on the submitter's thread, so a broker that hangs must not hold it for long.
const TIMEOUT: Duration = Duration::from_secs(2);
const FIELD: &str = "task";
const BATCH: usize = 64;

#[derive(Clone)]
pub struct Spill {
    client: Client,
    stream: &'static str,
    idle_connections: Arc<Mutex<Vec<Connection>>>,
}

impl Spill {
    pub fn new(client: Client, stream: &'static str) -> Self {
        Self { client, stream, idle_connections: Arc::default() }
    }

    /// Writes each rejected `R` to the stream. The submitter gets back any other task, and any that Redis does not take.
    pub fn policy<R: Runnable + Sync + Display>(&self) -> Rejection {
        let spill = self.clone();
        Rejection::custom(move |rejected, _| {
            // Only borrowed: the task stays in `rejected` until Redis has it.
            let Some(text) = rejected.downcast_ref::<R>().map(R::to_string) else { return Err(rejected) };
            spill.call(|redis| redis.xadd(spill.stream, "*", &[(FIELD, text)])).map_err(|error| {
                eprintln!("cannot spill to Redis: {error}");
                rejected
            })
        })
    }

    /// Moves tasks to `pool`, oldest first and as fast as it has room, until the stream is empty. Says how many.
    ///
    /// An entry is deleted only once the pool has its task, so an error loses none but may repeat one. Give each stream
    /// one replayer.
    pub fn replay<R: Runnable>(
        &self,
        pool: &ThreadPool,
        decode: impl Fn(&str) -> anyhow::Result<R>,
    ) -> anyhow::Result<usize> {
        let mut replayed = 0;
        loop {
            let batch: StreamRangeReply = self.call(|redis| redis.xrange_count(self.stream, "-", "+", BATCH))?;
            if batch.ids.is_empty() {
                return Ok(replayed);
            }
            for entry in batch.ids {
                let task = entry.get::<String>(FIELD).context("it holds no task").and_then(|text| decode(&text));
                let task = task.with_context(|| format!("cannot read entry {} of {}", entry.id, self.stream))?;
                // With the pool's own policy, a full pool would spill the task again.
                pool.task("replayed").rejection(Rejection::Block(Duration::MAX)).execute_runnable(task)?;
                self.call::<()>(|redis| redis.xdel(self.stream, &[&entry.id]))?;
                replayed += 1;
            }
        }
    }

    /// A connection that fails is dropped, so the next call makes a new one.
    fn call<T>(&self, command: impl FnOnce(&mut Connection) -> RedisResult<T>) -> RedisResult<T> {
        let idle = self.idle_connections.lock().unwrap().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let reply = command(&mut connection)?;
        self.idle_connections.lock().unwrap().push(connection);
        Ok(reply)
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }
}
