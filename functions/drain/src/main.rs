use bullhook::{
    jobs,
    platform::{self, Function},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    platform::run(Function::Drain, jobs::built_in())
}
