//! Runs a range of seeds on every core.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use ichor_trial::{Scenario, explain, run};

/// Puts Ichor's loop through faulty rollouts in memory.
#[derive(Parser)]
struct Args {
    /// How many seeds to run.
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first one.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many have failed.
    #[arg(long, default_value_t = 1)]
    failures: usize,
    /// How many threads to use [default: one for each core].
    #[arg(long)]
    threads: Option<usize>,
    /// Play this scenario, as a failure prints it, and print its trace.
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Scenario>(text), exclusive = true)]
    replay: Option<Scenario>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    if let Some(scenario) = &args.replay {
        let report = run(scenario, true);
        println!("{}", report.trace.join("\n"));
        return ExitCode::from(u8::from(report.finding.is_some()));
    }

    let (began, next, done, turns) = (Instant::now(), AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    let failures = Mutex::new(BTreeMap::new());
    let work = || {
        let offsets = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&it| it < args.seeds);
        for seed in offsets.map(|offset| args.from.wrapping_add(offset)) {
            let report = run(&Scenario::draw(seed), false);
            turns.fetch_add(report.turns, Ordering::Relaxed);
            let (count, Ok(mut failures)) = (done.fetch_add(1, Ordering::Relaxed) + 1, failures.lock()) else { return };
            report.finding.iter().for_each(|finding| eprintln!("seed {seed} fails: {finding}"));
            failures.extend(report.finding.map(|finding| (seed, finding)));
            if count % 10_000 == 0 {
                eprintln!("{count} seeds, {} failed, {:.0?}", failures.len(), began.elapsed());
            }
            if failures.len() >= args.failures {
                return;
            }
        }
    };
    let threads = args.threads.or(std::thread::available_parallelism().ok().map(usize::from)).unwrap_or(1);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let (failures, took) = (failures.into_inner().unwrap_or_default(), began.elapsed());
    failures.keys().next().and_then(|&seed| explain(seed)).iter().for_each(|text| println!("{text}\n"));
    failures.iter().for_each(|(seed, finding)| println!("seed {seed}: {finding}"));
    println!("{} seeds, {} turns, {} failed, in {took:.1?}", done.into_inner(), turns.into_inner(), failures.len());
    ExitCode::from(u8::from(!failures.is_empty()))
}
