//! The faults that show as a change. Each pool is well for the time `calm`, and then stays in trouble.

mod gateway;

use std::cell::Cell;
use std::collections::HashMap;
use std::future::pending;
use std::hint::spin_loop;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use glasspool::{Builder, Queue, Rejection, ThreadPool};
use tokio::runtime::{self, Runtime};
use tokio::time::timeout;

use self::gateway::{Gateway, charge_card};
use crate::database::Database;
use crate::load::repeat;
use crate::log;
use crate::scenario::Doomed;

fn pool(name: &str) -> Builder {
    ThreadPool::fixed(name, 4).queue(Queue::Bounded(100)).observer(log::observer())
}

fn work_for(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

/// Calls `offer(false)` at the first rate through the calm, and `offer(true)` at the second for ever after.
async fn calm_then_fault(calm: Duration, [calm_rate, rate]: [u32; 2], mut offer: impl FnMut(bool)) -> Result<()> {
    _ = timeout(calm, repeat(calm_rate, || offer(false))).await;
    println!("the fault begins");
    repeat(rate, || offer(true)).await;
    Ok(())
}

pub async fn stalled(calm: Duration) -> Result<()> {
    let (orders, gateway, mut order) = (Doomed::build(pool("orders"))?, Gateway::start()?, 0);
    calm_then_fault(calm, [50, 50], |is_faulty| {
        order += 1;
        gateway.set_hanging(is_faulty);
        let gateway = gateway.clone();
        _ = orders
            .0
            .task("checkout")
            .label(format!("order {order}"))
            .fallible()
            .execute(move || charge_card(&gateway, order));
    })
    .await
}

pub async fn contended(calm: Duration) -> Result<()> {
    static AUDIT_LOG: Mutex<()> = Mutex::new(());
    let orders = Doomed::build(pool("orders"))?;
    calm_then_fault(calm, [50, 50], |is_faulty| {
        _ = orders.0.task("checkout").execute(move || {
            work_for(5);
            let _log = AUDIT_LOG.lock();
            work_for(if is_faulty { 40 } else { 1 });
        });
    })
    .await
}

pub async fn pool_deadlock(calm: Duration) -> Result<()> {
    let (orders, stock) = (Doomed::build(pool("orders"))?, Doomed::build(pool("stock"))?);
    calm_then_fault(calm, [10, 200], |_| {
        for (own, other, outer, inner) in
            [(&orders, &stock, "checkout", "reserve"), (&stock, &orders, "restock", "forecast")]
        {
            let other = other.0.clone();
            _ = own.0.task(outer).execute(move || {
                work_for(40);
                _ = other.task(inner).submit(|| ()).map(|inner| inner.join());
            });
        }
    })
    .await
}

pub async fn tasks_slowed(calm: Duration) -> Result<()> {
    let (orders, database, mut count) = (Doomed::build(pool("orders"))?, Database::start()?, 0);
    calm_then_fault(calm, [60, 60], |is_faulty| {
        count += 1;
        _ = match count % 10 {
            0 => orders.0.task("invoice").execute(move || database.query(if is_faulty { 1_000 } else { 20 })),
            _ => orders.0.task("checkout").execute(move || database.query(5)),
        };
    })
    .await
}

pub async fn load_surged(calm: Duration) -> Result<()> {
    let (orders, database) = (Doomed::build(pool("orders"))?, Database::start()?);
    calm_then_fault(calm, [20, 100], |_| _ = orders.0.task("checkout").execute(move || database.query(80))).await
}

pub async fn bursts(calm: Duration) -> Result<()> {
    let (orders, mut count) = (Doomed::build(pool("orders"))?, 0);
    calm_then_fault(calm, [20, 20], |is_faulty| {
        _ = orders.0.task("checkout").execute(|| work_for(10));
        count += 1;
        if is_faulty && count % 40 == 0 {
            (0..250).for_each(|_| _ = orders.0.task("reprice").execute(|| work_for(3)));
        }
    })
    .await
}

pub async fn cpu_starved(calm: Duration) -> Result<()> {
    let (images, rounds) = (Doomed::build(pool("images"))?, spins_in(Duration::from_millis(10)));
    // The neighbours stop when this is dropped.
    let alive = Arc::new(());
    for _ in 0..12 * thread::available_parallelism()?.get() {
        let alive = Arc::downgrade(&alive);
        thread::spawn(move || {
            thread::sleep(calm);
            while alive.strong_count() > 0 {
                spin(rounds);
            }
        });
    }
    calm_then_fault(calm, [50, 50], |_| _ = images.0.task("resize").execute(move || spin(rounds))).await
}

fn spin(rounds: u64) {
    (0..rounds).for_each(|_| spin_loop());
}

/// Unlike the built-in load's, these tasks do a set amount of work, so that they take longer with less CPU.
fn spins_in(time: Duration) -> u64 {
    const TRIAL: u64 = 10_000;
    let trial = |_| (Instant::now(), spin(TRIAL)).0.elapsed();
    let fastest = (0..20).map(trial).min().unwrap_or(time);
    (TRIAL as f64 * time.div_duration_f64(fastest)) as u64
}

pub async fn work_abandoned(calm: Duration) -> Result<()> {
    let (orders, mut has_blipped) = (Doomed::build(pool("orders").queue(Queue::Unbounded))?, false);
    // The pool has room for 99 a second, so it takes minutes to work off one blip.
    calm_then_fault(calm, [97, 97], |is_faulty| {
        if is_faulty && !std::mem::replace(&mut has_blipped, true) {
            (0..4).for_each(|_| _ = orders.0.task("checkout").execute(|| work_for(900)));
        }
        if let Ok(answer) = orders.0.task("checkout").submit(|| work_for(40)) {
            tokio::spawn(timeout(Duration::from_millis(300), answer));
        }
    })
    .await
}

pub async fn tasks_failing(calm: Duration) -> Result<()> {
    // The finding quotes the panics, which would otherwise fill the terminal.
    std::panic::set_hook(Box::new(|_| ()));
    let prices = Arc::new(Mutex::new(HashMap::from([("tea", 3)])));
    let orders = Doomed::build(pool("orders"))?;
    calm_then_fault(calm, [50, 50], |is_faulty| {
        let (prices, item) = (prices.clone(), if is_faulty { "cake" } else { "tea" });
        _ = orders.0.task("checkout").submit(move || {
            work_for(10);
            *prices.lock().unwrap().get(item).unwrap_or_else(|| panic!("{item} has no price"))
        });
    })
    .await
}

pub async fn thread_churn(calm: Duration) -> Result<()> {
    thread_local!(static IS_CONNECTED: Cell<bool> = const { Cell::new(false) });
    let orders = Doomed::build(pool("orders").core_timeout(true).keep_alive(Duration::from_millis(300)))?;
    calm_then_fault(calm, [10, 1], |_| {
        for _ in 0..4 {
            _ = orders.0.task("checkout").execute(|| work_for(if IS_CONNECTED.replace(true) { 10 } else { 300 }));
        }
    })
    .await
}

pub async fn callers_held(_calm: Duration) -> Result<()> {
    let orders = Doomed::build(pool("orders").queue(Queue::Bounded(16)).rejection(Rejection::CallerRuns))?;
    let ((send, received), pool) = (mpsc::sync_channel(16), orders.0.clone());
    let listen = move || received.iter().for_each(|()| _ = pool.task("checkout").execute(|| work_for(100)));
    thread::Builder::new().name("listener".into()).spawn(listen)?;
    // Too much from the start. After a calm, the first finding would be the surge.
    repeat(48, || _ = send.try_send(())).await;
    Ok(())
}

pub async fn shutdown_held(calm: Duration) -> Result<()> {
    let (orders, (_never_closed, updates)) = (Doomed::build(pool("orders"))?, mpsc::channel::<()>());
    orders.0.task("follow").execute(move || updates.iter().for_each(drop))?;
    _ = timeout(calm, repeat(50, || _ = orders.0.task("checkout").execute(|| work_for(20)))).await;
    println!("the fault begins");
    orders.0.shutdown();
    pending().await
}

pub async fn held_back(calm: Duration) -> Result<()> {
    let orders = Doomed::build(pool("orders").limit_running("export", 1).limit_queued("export", 20))?;
    calm_then_fault(calm, [3, 10], |_| {
        _ = orders.0.task("export").execute(|| work_for(200));
        _ = orders.0.task("checkout").execute(|| work_for(20));
    })
    .await
}

/// On a runtime of its own, so that the demo's page still answers on a machine with one core.
pub async fn runtime_blocked(calm: Duration) -> Result<()> {
    /// Its blocked worker would hold up an ordinary shutdown for ever.
    struct Abandoned(Option<Runtime>);
    impl Drop for Abandoned {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(Runtime::shutdown_background);
        }
    }
    let runtime = runtime::Builder::new_multi_thread().worker_threads(4).thread_name("shop").build()?;
    let (shop, _runtime, gateway) = (runtime.handle().clone(), Abandoned(Some(runtime)), Gateway::start()?);
    glasspool::watch::tokio("shop", &shop);
    tokio::time::sleep(calm).await;
    println!("the fault begins");
    gateway.set_hanging(true);
    shop.spawn(async move { charge_card(&gateway, 1) });
    pending().await
}

pub async fn executor_stalled(calm: Duration) -> Result<()> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(4).thread_name(|number| format!("rayon-{number}"));
    let (rayon, gateway) = (Arc::new(threads.build()?), Gateway::start()?);
    let pinged = rayon.clone();
    glasspool::watch::executor("rayon", move |ping| pinged.spawn(ping));
    tokio::time::sleep(calm).await;
    println!("the fault begins");
    gateway.set_hanging(true);
    // A broadcast could overtake the first ping, and a watch knows only the threads that its pings lead it to.
    for order in 0..4 {
        let gateway = gateway.clone();
        rayon.spawn(move || _ = charge_card(&gateway, order));
    }
    pending().await
}
