//! Seeded random numbers, and sampling.

ops! {
    numbers: RAND RANDN RANDINT;
    sample: SAMPLE;
}
