//! Grading a class, beside a bare loop that only starts the same processes.

use std::fs;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use testkit::{Scratch, repository};

use crate::measure::Row;

const CLASS: usize = 300;
const THREADS: usize = 2;
const COURSE: &str = "cs61c";
/// Keeps a copy of each test, for the bare loop.
const RECORDER: &str = "n=$(ls \"$0\" | wc -l); cp \"$1\" \"$0/$n.asm\"; exec ./student cs61c none \"$@\"";

pub fn rows() -> Vec<Row> {
    let scratch = Scratch::new();
    scratch.write("student.c", fs::read(repository().join("tests/students/assembler.c")).unwrap());
    scratch.run("cc -O2 -o student student.c").ok();
    let names: Vec<_> = (0..CLASS).map(|number| format!("s{number}")).collect();
    for name in &names {
        fs::create_dir(scratch.path(name)).unwrap();
        fs::copy(scratch.path("student"), scratch.path(name).join("student")).unwrap();
    }
    fs::create_dir(scratch.path("inputs")).unwrap();
    scratch.write("record.sh", RECORDER.replace("$0", scratch.path("inputs").to_str().unwrap()));
    let recorder = format!("sh {}", scratch.path("record.sh").display());
    scratch
        .run(&format!("backpatch grade --course {COURSE} --containment none --command '{recorder}' s0"))
        .ok()
        .says("100 of 100");
    let inputs: Vec<_> = fs::read_dir(scratch.path("inputs")).unwrap().map(|entry| entry.unwrap().path()).collect();

    let start = Instant::now();
    let graded = scratch.run(&format!(
        "backpatch grade --course {COURSE} -j {THREADS} --command './student {COURSE} none' {}",
        names.join(" ")
    ));
    let ours = start.elapsed();
    assert_eq!(graded.ok().stdout.matches("100 of 100").count(), CLASS);

    let start = Instant::now();
    thread::scope(|scope| {
        for part in names.chunks(CLASS / THREADS) {
            scope.spawn(|| {
                for (folder, input) in part
                    .iter()
                    .map(|name| scratch.path(name))
                    .flat_map(|folder| inputs.iter().map(move |input| (folder.clone(), input)))
                {
                    let mut student = Command::new(folder.join("student"));
                    student
                        .args([COURSE, "none"])
                        .arg(input)
                        .args(["/dev/null"; 2])
                        .env_clear()
                        .stderr(Stdio::null())
                        .status()
                        .unwrap();
                }
            });
        }
    });
    let bare = start.elapsed();

    let job = format!("grade {CLASS} submissions of {} tests", inputs.len());
    let share = 100.0 * (1.0 - bare.div_duration_f64(ours));
    let minute = Duration::from_secs(60);
    vec![
        Row {
            job: job.clone(),
            ours: format!("{ours:.1?}"),
            peer: "one minute".to_owned(),
            ratio: minute.div_duration_f64(ours),
            goal: 1.0,
        },
        Row {
            job: format!("{job}: our share is under half"),
            ours: format!("{ours:.1?}, {share:.0}% ours"),
            peer: format!("bare loop {bare:.1?}"),
            ratio: bare.div_duration_f64(ours),
            goal: 0.5,
        },
    ]
}
