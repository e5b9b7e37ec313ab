//! The limit on this process's CPU time, from its cgroup of either version.

use std::fs::read_to_string;
use std::path::Path;

use super::activity::Quota;

/// The tightest limit on the process's cgroup and on those above it.
pub(crate) fn cpu_quota() -> Option<Quota> {
    tightest(&read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// In a container the cgroup's own folder is mounted as the root, which the walk upwards reaches too.
fn tightest(membership: &str, root: &Path) -> Option<Quota> {
    let folders = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let has_cpu = controllers.split(',').any(|controller| controller == "cpu");
        let mount = if has_cpu { root.join("cpu") } else { controllers.is_empty().then(|| root.to_owned())? };
        Some(Path::new(path).ancestors().map(move |part| mount.join(part)))
    });
    folders.flatten().filter_map(|folder| quota_of(&folder)).min_by(|a, b| a.cores.total_cmp(&b.cores))
}

fn quota_of(folder: &Path) -> Option<Quota> {
    let read = |file| read_to_string(folder.join(file)).ok();
    let limit = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + " " + &read("cpu.cfs_period_us")?))?;
    // No limit is written as "max" or as -1.
    let mut microseconds = limit.split_whitespace().map(|word| word.parse::<u64>().ok());
    let cores = microseconds.next()?? as f64 / microseconds.next()?? as f64;
    let counters = read("cpu.stat").unwrap_or_default();
    let throttled = counters.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse().ok());
    Some(Quota { cores, throttled: throttled.unwrap_or(0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(membership: &str, files: &[(&str, &str)]) -> Option<(f64, u64)> {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).and_then(|()| std::fs::write(file, text)).unwrap();
        }
        tightest(membership, root.path()).map(|quota| (quota.cores, quota.throttled))
    }

    #[test]
    fn the_tightest_limit_on_the_way_up_counts_with_its_fraction() {
        let files = [
            ("pod/app/cpu.max", "max 100000\n"),
            ("pod/cpu.max", "150000 100000\n"),
            ("pod/cpu.stat", "nr_periods 90\nnr_throttled 7\n"),
            ("cpu.max", "400000 100000\n"),
        ];
        assert_eq!(quota("0::/pod/app\n", &files), Some((1.5, 7)));
    }

    #[test]
    fn version_one_in_a_container_whose_own_folder_is_the_root() {
        let membership = "5:cpuset:/docker/f0\n4:cpu,cpuacct:/docker/f0\n0::/\n";
        let files = |limit| [("cpu/cpu.cfs_quota_us", limit), ("cpu/cpu.cfs_period_us", "100000\n")];
        assert_eq!(quota(membership, &files("25000\n")), Some((0.25, 0)));
        assert_eq!(quota(membership, &files("-1\n")), None);
    }
}
