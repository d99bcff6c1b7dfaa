//! The registers of one wave.

use crate::ErrorKind;

/// A vector register: a word for each lane.
pub(crate) type Row = [u32; 64];

/// The places of the named scalar registers, after `s0` to `s105`.
pub(crate) const VCC: usize = 106;
pub(crate) const TTMP: usize = 108;
pub(crate) const M0: usize = 124;
pub(crate) const EXEC: usize = 126;
pub(crate) const FLAT_SCRATCH: usize = 128;
/// Takes what is written to `null`.
pub(crate) const DISCARD: usize = 130;

/// The place of `a0`, after `v0` to `v255`.
pub(crate) const ACCUMULATORS: usize = 256;
pub(crate) const VECTOR_REGISTERS: usize = 512;
/// The most registers in one operand. Both files are longer by this much, so that no operand can run off the end.
pub(crate) const WIDEST_OPERAND: usize = 32;

pub(crate) struct Wave {
    pub scalar: [u32; DISCARD + WIDEST_OPERAND],
    pub vector: Vec<Row>,
    /// The scalar condition code.
    pub scc: bool,
    /// The hardware register of that name: two bits of rounding and two of denormals, each for f32 and for the rest.
    pub mode: u32,
    /// The address of the next instruction.
    pub pc: u64,
    pub size: usize,
    /// Its place in its workgroup.
    pub index: usize,
    /// Each lane's scratch memory, one after another.
    pub private: Vec<u8>,
    pub private_size: usize,
    /// While it waits at the hardware's barrier across workgroups, the count of arrivals that frees it.
    pub awaited: Option<u64>,
}

/// Why a wave does not go on to its next instruction.
pub(crate) enum Stop {
    End,
    Barrier,
    /// It waits for another wave, or for the host.
    Sleep,
    Fault(Box<Fault>),
}

pub(crate) struct Fault {
    pub kind: ErrorKind,
    pub lane: Option<usize>,
    pub what: String,
}

pub(crate) type Step<T = ()> = Result<T, Stop>;

impl Stop {
    #[cold]
    pub(crate) fn fault(lane: Option<usize>, what: String) -> Self {
        Self::Fault(Box::new(Fault { kind: ErrorKind::Fault, lane, what }))
    }

    #[cold]
    pub(crate) fn unknown(what: &str) -> Self {
        Self::Fault(Box::new(Fault { kind: ErrorKind::Unavailable, lane: None, what: what.into() }))
    }
}

impl Wave {
    pub(crate) fn new(size: usize, index: usize, private_size: usize) -> Self {
        Self {
            scalar: [0; _],
            vector: vec![[0; 64]; VECTOR_REGISTERS + WIDEST_OPERAND],
            scc: false,
            mode: 0,
            pc: 0,
            size,
            index,
            // Floats that are read before they are written come out as NaN.
            private: vec![0xff; size * private_size],
            private_size,
            awaited: None,
        }
    }

    pub(crate) fn pair(&self, register: usize) -> u64 {
        u64::from(self.scalar[register]) | u64::from(self.scalar[register + 1]) << 32
    }

    pub(crate) fn set_pair(&mut self, register: usize, value: u64) {
        self.scalar[register] = value as u32;
        self.scalar[register + 1] = (value >> 32) as u32;
    }

    /// A bit for each lane, from one register or two.
    pub(crate) fn mask(&self, register: usize) -> u64 {
        if self.size == 64 { self.pair(register) } else { self.scalar[register].into() }
    }

    pub(crate) fn set_mask(&mut self, register: usize, mask: u64) {
        if self.size == 64 {
            self.set_pair(register, mask);
        } else {
            self.scalar[register] = mask as u32;
        }
    }

    /// The lanes that are active.
    pub(crate) fn exec(&self) -> u64 {
        self.mask(EXEC)
    }

    /// One lane of two vector registers.
    pub(crate) fn lane_pair(&self, register: usize, lane: usize) -> u64 {
        u64::from(self.vector[register][lane]) | u64::from(self.vector[register + 1][lane]) << 32
    }
}

/// The numbers of the bits that are set, from the lowest.
pub(crate) fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
