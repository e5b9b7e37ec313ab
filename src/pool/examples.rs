//! Lines that the examples in rustdoc share.

/// Builds `pool`, with one thread and any further `$settings`. A method that both kinds of pool have shows the right kind.
macro_rules! example_pool {
    (ThreadPool $(, $settings:literal)?) => {
        concat!(r#"let pool = glasspool::ThreadPool::single("mail")"#, $($settings,)? ".build()?;")
    };
    (ScheduledPool $(, $settings:literal)?) => {
        concat!(r#"let pool = glasspool::ScheduledPool::builder("mail", 1)"#, $($settings,)? ".build()?;")
    };
}
pub(crate) use example_pool;

/// Defines, out of the reader's sight, a function that starts a task and holds it until the result is dropped.
macro_rules! occupy_a_worker {
    ($pool:ident) => {
        concat!(
            "# fn occupy_a_worker(pool: &glasspool::",
            stringify!($pool),
            ") -> std::sync::mpsc::Sender<()> {\n",
            "#     let ((started, has_started), (release, gate)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());\n",
            "#     pool.execute(move || _ = (started.send(()), gate.recv())).unwrap();\n",
            "#     has_started.recv().unwrap();\n",
            "#     release\n",
            "# }"
        )
    };
}
pub(crate) use occupy_a_worker;
