//! The system calls that we answer, with their numbers on each target.

use super::{PROCESS_ID, USER_ID};
use crate::Target;
use crate::run::host::Errno;

#[derive(Clone, Copy)]
pub enum Call {
    File(File),
    Path(Path),
    Memory(Memory),
    Signal(Signal),
    Thread(Thread),
    Query(Query),
    ExitGroup,
    GetRandom,
    /// There is nothing to do.
    Returns(u64),
    /// Programs expect that this may fail.
    Fails(Errno),
}

/// The width of a call's times.
#[derive(Clone, Copy)]
pub enum Time {
    Native,
    Wide,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum File {
    Read,
    Write,
    Readv,
    Writev,
    Pread,
    Pwrite,
    Close,
    Lseek,
    Llseek,
    Dup,
    Dup2,
    Fcntl,
    Ioctl,
    Fstat,
    Ftruncate,
    Ftruncate64,
    Getdents,
    Sync,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Path {
    Open,
    Creat,
    OpenAt,
    Stat,
    StatAt,
    Statx,
    Access,
    AccessAt,
    Readlink,
    ReadlinkAt,
    Unlink,
    UnlinkAt,
    Rmdir,
    Mkdir,
    MkdirAt,
    Rename,
    RenameAt,
    Getcwd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Brk,
    Mmap,
    Mmap2,
    Munmap,
    Mprotect,
    Mremap,
    Madvise,
    CacheFlush,
}

#[derive(Clone, Copy)]
pub enum Signal {
    Action,
    Mask,
    Kill,
    ThreadKill,
    GroupKill,
}

#[derive(Clone, Copy)]
pub enum Thread {
    Clone,
    Exit,
    Id,
    SetTidAddress,
    SetThreadArea,
    ArchPrctl,
    Yield,
    Futex(Time),
    Sleep,
    ClockSleep(Time),
}

#[derive(Clone, Copy)]
pub enum Query {
    Uname,
    Time,
    TimeOfDay,
    Clock(Time),
    ClockResolution(Time),
    Times,
    Usage,
    Limit,
    Prlimit,
    Affinity,
    Sysinfo,
}

/// A target that lacks the call.
const NO: u16 = u16::MAX;

/// The numbers are for MIPS o32 less 4000, i386 and x86-64.
#[rustfmt::skip]
const TABLE: &[([u16; 3], Call)] = &[
    ([4, 4, 1], Call::File(File::Write)),
    ([3, 3, 0], Call::File(File::Read)),
    ([1, 1, 60], Call::Thread(Thread::Exit)),
    ([246, 252, 231], Call::ExitGroup),
    ([145, 145, 19], Call::File(File::Readv)),
    ([146, 146, 20], Call::File(File::Writev)),
    ([200, 180, 17], Call::File(File::Pread)),
    ([201, 181, 18], Call::File(File::Pwrite)),
    ([6, 6, 3], Call::File(File::Close)),
    ([19, 19, 8], Call::File(File::Lseek)),
    ([140, 140, NO], Call::File(File::Llseek)),
    ([41, 41, 32], Call::File(File::Dup)),
    ([63, 63, 33], Call::File(File::Dup2)),
    ([327, 330, 292], Call::File(File::Dup2)),          // dup3
    ([55, 55, 72], Call::File(File::Fcntl)),
    ([220, 221, NO], Call::File(File::Fcntl)),          // fcntl64
    ([54, 54, 16], Call::File(File::Ioctl)),
    ([215, 197, 5], Call::File(File::Fstat)),
    ([93, 93, 77], Call::File(File::Ftruncate)),
    ([212, 194, NO], Call::File(File::Ftruncate64)),
    ([219, 220, 217], Call::File(File::Getdents)),
    ([118, 118, 74], Call::File(File::Sync)),           // fsync
    ([152, 148, 75], Call::File(File::Sync)),           // fdatasync
    ([143, 143, 73], Call::File(File::Sync)),           // flock
    ([94, 94, 91], Call::File(File::Sync)),             // fchmod

    ([5, 5, 2], Call::Path(Path::Open)),
    ([8, 8, 85], Call::Path(Path::Creat)),
    ([288, 295, 257], Call::Path(Path::OpenAt)),
    ([213, 195, 4], Call::Path(Path::Stat)),
    ([214, 196, 6], Call::Path(Path::Stat)),            // lstat: a guest sees no links
    ([293, 300, 262], Call::Path(Path::StatAt)),
    ([366, 383, 332], Call::Path(Path::Statx)),
    ([33, 33, 21], Call::Path(Path::Access)),
    ([300, 307, 269], Call::Path(Path::AccessAt)),
    ([439, 439, 439], Call::Path(Path::AccessAt)),      // faccessat2
    ([85, 85, 89], Call::Path(Path::Readlink)),
    ([298, 305, 267], Call::Path(Path::ReadlinkAt)),
    ([10, 10, 87], Call::Path(Path::Unlink)),
    ([294, 301, 263], Call::Path(Path::UnlinkAt)),
    ([40, 40, 84], Call::Path(Path::Rmdir)),
    ([39, 39, 83], Call::Path(Path::Mkdir)),
    ([289, 296, 258], Call::Path(Path::MkdirAt)),
    ([38, 38, 82], Call::Path(Path::Rename)),
    ([295, 302, 264], Call::Path(Path::RenameAt)),
    ([203, 183, 79], Call::Path(Path::Getcwd)),

    ([45, 45, 12], Call::Memory(Memory::Brk)),
    ([90, 90, 9], Call::Memory(Memory::Mmap)),
    ([210, 192, NO], Call::Memory(Memory::Mmap2)),
    ([91, 91, 11], Call::Memory(Memory::Munmap)),
    ([125, 125, 10], Call::Memory(Memory::Mprotect)),
    ([167, 163, 25], Call::Memory(Memory::Mremap)),
    ([218, 219, 28], Call::Memory(Memory::Madvise)),
    ([147, NO, NO], Call::Memory(Memory::CacheFlush)),

    ([194, 174, 13], Call::Signal(Signal::Action)),
    ([195, 175, 14], Call::Signal(Signal::Mask)),
    ([37, 37, 62], Call::Signal(Signal::Kill)),
    ([236, 238, 200], Call::Signal(Signal::ThreadKill)),
    ([266, 270, 234], Call::Signal(Signal::GroupKill)),

    ([120, 120, 56], Call::Thread(Thread::Clone)),
    ([222, 224, 186], Call::Thread(Thread::Id)),
    ([252, 258, 218], Call::Thread(Thread::SetTidAddress)),
    ([283, 243, NO], Call::Thread(Thread::SetThreadArea)),
    ([NO, NO, 158], Call::Thread(Thread::ArchPrctl)),
    ([162, 158, 24], Call::Thread(Thread::Yield)),
    ([238, 240, 202], Call::Thread(Thread::Futex(Time::Native))),
    ([422, 422, NO], Call::Thread(Thread::Futex(Time::Wide))),
    ([166, 162, 35], Call::Thread(Thread::Sleep)),
    ([265, 267, 230], Call::Thread(Thread::ClockSleep(Time::Native))),
    ([407, 407, NO], Call::Thread(Thread::ClockSleep(Time::Wide))),

    ([122, 122, 63], Call::Query(Query::Uname)),
    ([13, 13, 201], Call::Query(Query::Time)),
    ([78, 78, 96], Call::Query(Query::TimeOfDay)),
    ([263, 265, 228], Call::Query(Query::Clock(Time::Native))),
    ([403, 403, NO], Call::Query(Query::Clock(Time::Wide))),
    ([264, 266, 229], Call::Query(Query::ClockResolution(Time::Native))),
    ([406, 406, NO], Call::Query(Query::ClockResolution(Time::Wide))),
    ([43, 43, 100], Call::Query(Query::Times)),
    ([77, 77, 98], Call::Query(Query::Usage)),
    ([76, 191, 97], Call::Query(Query::Limit)),
    ([338, 340, 302], Call::Query(Query::Prlimit)),
    ([240, 242, 204], Call::Query(Query::Affinity)),
    ([116, 116, 99], Call::Query(Query::Sysinfo)),
    ([353, 355, 318], Call::GetRandom),

    ([20, 20, 39], Call::Returns(PROCESS_ID)),          // getpid
    ([64, 64, 110], Call::Returns(1)),                  // getppid
    ([24, 24, 102], Call::Returns(USER_ID)),            // getuid
    ([47, 47, 104], Call::Returns(USER_ID)),            // getgid
    ([49, 49, 107], Call::Returns(USER_ID)),            // geteuid
    ([50, 50, 108], Call::Returns(USER_ID)),            // getegid
    ([NO, 199, NO], Call::Returns(USER_ID)),            // the same four, for 32-bit identifiers
    ([NO, 200, NO], Call::Returns(USER_ID)),
    ([NO, 201, NO], Call::Returns(USER_ID)),
    ([NO, 202, NO], Call::Returns(USER_ID)),
    ([60, 60, 95], Call::Returns(0o22)),                // umask
    ([309, 311, 273], Call::Fails(Errno::NOSYS)),       // set_robust_list
    ([367, 386, 334], Call::Fails(Errno::NOSYS)),       // rseq
    ([435, 435, 435], Call::Fails(Errno::NOSYS)),       // clone3
    ([NO, 384, NO], Call::Fails(Errno::INVAL)),         // arch_prctl
    ([192, 172, 157], Call::Fails(Errno::INVAL)),       // prctl
    ([114, 114, 61], Call::Fails(Errno::CHILD)),        // wait4
];

impl Call {
    pub fn numbered(abi: Target, number: u64) -> Option<Self> {
        let (column, number) = match abi {
            Target::Mips | Target::Mipsel => (0, number.checked_sub(4000)?),
            Target::I386 | Target::I8086 => (1, number),
            Target::X86_64 => (2, number),
        };
        let number = u16::try_from(number).ok().filter(|&number| number != NO)?;
        TABLE.iter().find(|row| row.0[column] == number).map(|row| row.1)
    }
}
