"""The kinds of fault, with how many of each are struck.

Each strikes a live job and checks its immediate effect, or raises MissedError.
"""

from benchmarks.faults import disks, hosts, pairs, processes, uploads

ON_MPI = {
    "SIGKILL of a worker": (processes.kill_worker, 20),
    "SIGKILL of a worker at start-up": (processes.kill_starting_worker, 15),
    "SIGKILL of a keeper": (processes.kill_keeper, 8),
    "SIGKILL of the launcher": (processes.kill_launcher, 9),
    "SIGKILL of the launcher at start-up": (processes.kill_starting_launcher, 8),
    "SIGKILL of rank 0 during a save": (disks.kill_during_save, 11),
    "SIGSTOP of a worker": (processes.freeze_worker, 6),
    "SIGSTOP of a worker at start-up": (processes.freeze_starting_worker, 2),
    "segmentation fault": (processes.crash_worker, 10),
    "exit with status 0": (processes.leave_early, 8),
    "every rank blocks": (processes.block_all, 8),
    "one rank spins": (processes.spin_one, 6),
    "one rank holds the interpreter's lock": (processes.hold_interpreter_lock, 4),
    "pools and a daemon process": (processes.use_processes, 8),
    "Ctrl-Z for longer than the timeout": (processes.suspend, 4),
    "SIGTERM while every rank blocks": (processes.terminate_blocked, 5),
    "output pipe closed": (hosts.close_output, 6),
    "output on a full disk": (hosts.fill_output, 5),
    "loading for longer than the timeout": (hosts.load_slowly, 4),
    "Python without memfd and pidfd": (hosts.lack_system_calls, 4),
    "damaged kernel cache": (hosts.damage_kernel_cache, 4),
    "requeue with --overwrite": (hosts.requeue, 4),
    "full disk for a while": (disks.fill_disk_for_a_while, 6),
    "full disk until the job exits": (disks.fill_disk_until_exit, 6),
    "flipped bit in a checkpoint": (disks.flip_bit, 8),
    "passing read errors": (disks.fail_reads_for_a_while, 6),
    "lasting read errors": (disks.fail_reads, 4),
    "no locks or folder syncs": (disks.lack_locks, 5),
    "changed data": (disks.change_data, 4),
    "two faults at once": (pairs.strike_twice, 76),
}
ON_RAY = {
    "SIGKILL of a worker on Ray": (processes.kill_worker, 4),
    "segmentation fault on Ray": (processes.crash_worker, 3),
    "every rank blocks on Ray": (processes.block_all, 3),
    "Ray node removed": (hosts.remove_ray_node, 2),
    "two faults at once on Ray": (pairs.strike_twice, 10),
    "daemon of a private Ray killed": (hosts.kill_ray_daemon, 4),
}
IN_STORE = {
    "store: errors during an upload": (uploads.fail_uploads, 3),
    "store: connections cut during an upload": (uploads.cut_uploads, 3),
    "store: SIGKILL of rank 0 during an upload": (uploads.kill_during_upload, 1),
    "store: outage until the job exits": (uploads.fail_until_exit, 1),
}
KINDS = ON_MPI | ON_RAY | IN_STORE
