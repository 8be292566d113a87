//! The macro that runs one test on several harnesses.

/// Makes each function a module with a test for each harness: those in brackets, or else those of the suite's
/// `with_harnesses!`. The function gets what the suite's `subject` makes of the harness's name.
macro_rules! for_every_harness {
    ($($test:ident),+ $(,)?) => {
        with_harnesses!(for_every_harness $($test),+);
    };
    ($harnesses:tt $($test:ident),+ $(,)?) => {
        $(for_every_harness!(@one $test $harnesses);)+
    };
    (@one $test:ident [$($harness:ident)+]) => {
        mod $test {
            $(#[test]
            #[ignore = "needs the real harnesses: run tests/run"]
            fn $harness() {
                super::$test(crate::subject(stringify!($harness)));
            })+
        }
    };
}
