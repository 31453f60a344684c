//! What the source asks of the code of one function, or of a whole module.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::SymbolId;

/// Requests about how a function is compiled. None of them changes what it computes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionAttributes {
    /// The processor that it is for, by LLVM's name, such as `x86-64-v3`.
    pub cpu: Option<String>,
    /// What is added to that processor's instruction set, or taken from it.
    pub features: Features,
    /// No pass may bring float or vector registers into it, as its callers may not have saved them.
    pub no_implicit_float: bool,
    /// A `switch` must not become a jump through a table.
    pub no_jump_tables: bool,
    /// No pass may add a call of the C library to it.
    pub no_builtins: bool,
    /// If it is in another linked image, calls take its address from the global offset table, and
    /// do not pass through the procedure linkage table.
    pub no_plt: bool,
    /// A hash of its type. It goes just before the entry, after [`FunctionAttributes::TYPE_HASH_MARK`],
    /// where `-fsanitize=function` checks it before each indirect call.
    pub type_hash: Option<u32>,
    /// No call that ends it may become a jump.
    pub no_tail_calls: bool,
    /// It must keep nothing below the stack pointer.
    pub no_red_zone: bool,
    /// Its machine faults on a misaligned access, so one that may be misaligned is made in pieces.
    pub strict_align: bool,
    /// When it keeps the chain of frame records that the frame pointer heads.
    pub frame_pointer: Scope,
    /// The frame pointer is not allocated even when it makes no frame record.
    pub reserve_frame_pointer: bool,
    /// Registers that it must not touch, by their names in the target file.
    pub reserved_registers: Vec<String>,
    /// It aligns the stack pointer to this power of two on entry, whatever its caller did.
    pub align_stack: Option<u32>,
    /// It touches the stack at least once in so many bytes as the stack grows, so as not to miss a guard page.
    pub probe_stack: Option<u32>,
    /// It keeps a canary above its slots, and checks it before it returns.
    pub stack_protector: Option<StackProtector>,
    /// Each place that an indirect call or jump may reach starts with the instruction that allows that.
    /// [`Protections::landing_pads`] asks the same of every function.
    pub landing_pads: bool,
    /// Its entry has no landing pad even so.
    pub no_entry_pad: bool,
    /// When it signs its return address on entry, and authenticates it before it returns.
    pub sign_return_address: Scope,
    /// It signs with AArch64's key B, and not key A.
    pub sign_with_b_key: bool,
    /// So many `nop`s stand at its entry, for a tracer to patch.
    pub patchable_entry: Option<u32>,
    /// So many stand just before its entry.
    pub patchable_prefix: Option<u32>,
    /// It calls `__fentry__` before it makes its frame.
    pub fentry: bool,
    /// It calls this on entry, with its return address.
    pub mcount: Option<SymbolId>,
    /// It calls these on entry, with its own address and its return address.
    pub entry_hooks: Vec<SymbolId>,
    /// It calls these in the same way before it returns.
    pub exit_hooks: Vec<SymbolId>,
    /// It is never inlined.
    pub no_inline: bool,
    /// It is inlined wherever it can be, whatever its size.
    pub always_inline: bool,
    /// It is inlined at a greater size than others.
    pub inline_hint: bool,
    /// Every definition that may replace it does the same, as under C++'s one-definition rule, so it may be inlined.
    pub one_definition: bool,
    /// Each module that uses it defines it, so it may be dropped from one that does not.
    pub discardable: bool,
    /// Another module defines it. The body here is a copy for the inliner, after which it is dropped.
    pub inline_only: bool,
    /// Something that no pass can see refers to it, so it keeps its body and its signature.
    pub used: bool,
}

impl FunctionAttributes {
    /// The word that says that a type hash follows.
    pub const TYPE_HASH_MARK: u32 = 0xc105_cafe;

    /// Each attribute that is only on or off, with its word in RTL text.
    pub(super) fn switches(&mut self) -> impl Iterator<Item = (&'static str, &mut bool)> {
        [
            ("no_implicit_float", &mut self.no_implicit_float),
            ("no_jump_tables", &mut self.no_jump_tables),
            ("no_builtins", &mut self.no_builtins),
            ("no_plt", &mut self.no_plt),
            ("no_tail_calls", &mut self.no_tail_calls),
            ("no_red_zone", &mut self.no_red_zone),
            ("strict_align", &mut self.strict_align),
            ("reserve_frame_pointer", &mut self.reserve_frame_pointer),
            ("landing_pads", &mut self.landing_pads),
            ("no_entry_pad", &mut self.no_entry_pad),
            ("sign_with_b_key", &mut self.sign_with_b_key),
            ("fentry", &mut self.fentry),
            ("no_inline", &mut self.no_inline),
            ("always_inline", &mut self.always_inline),
            ("inline_hint", &mut self.inline_hint),
            ("one_definition", &mut self.one_definition),
            ("discardable", &mut self.discardable),
            ("inline_only", &mut self.inline_only),
            ("used", &mut self.used),
        ]
        .into_iter()
    }

    /// The same for those that have a number.
    pub(super) fn numbers(&mut self) -> impl Iterator<Item = (&'static str, &mut Option<u32>)> {
        [
            ("type_hash", &mut self.type_hash),
            ("align_stack", &mut self.align_stack),
            ("probe_stack", &mut self.probe_stack),
            ("patchable_entry", &mut self.patchable_entry),
            ("patchable_prefix", &mut self.patchable_prefix),
        ]
        .into_iter()
    }

    /// The same for those that have a scope.
    pub(super) fn scopes(&mut self) -> impl Iterator<Item = (&'static str, &mut Scope)> {
        [("frame_pointer", &mut self.frame_pointer), ("sign_return_address", &mut self.sign_return_address)].into_iter()
    }

    /// The symbols that the function's code uses because of them.
    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> {
        let protector = self.stack_protector.iter().flat_map(|protector| match protector.guard {
            StackGuard::Symbol(guard) => vec![protector.on_failure, guard],
            StackGuard::Thread { .. } => vec![protector.on_failure],
        });
        self.entry_hooks.iter().chain(&self.exit_hooks).copied().chain(self.mcount).chain(protector)
    }
}

/// When a request holds for a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// It does not.
    #[default]
    Never,
    /// If the function's machine code has a call.
    NonLeaf,
    /// Always.
    All,
}

impl Scope {
    /// Each scope that RTL text writes, with its word.
    pub(super) const WORDS: [(Scope, &str); 2] = [(Scope::NonLeaf, "non_leaf"), (Scope::All, "all")];

    /// Whether it holds for a function that calls, or for one that does not.
    pub fn covers(self, calls: bool) -> bool {
        self == Scope::All || (self == Scope::NonLeaf && calls)
    }
}

/// How a function notices that one of its arrays has overflowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StackProtector {
    /// What it calls if the canary has changed. That must not return.
    pub on_failure: SymbolId,
    /// What the canary is a copy of.
    pub guard: StackGuard,
}

/// Where the secret word of a stack protector is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StackGuard {
    /// In this datum.
    Symbol(SymbolId),
    /// In the thread's own memory.
    Thread {
        /// The assembler's name for the register that points there, such as `fs`, `tp` or `sp_el0`.
        register: String,
        /// In bytes.
        offset: i32,
    },
}

/// The protections of control flow that a module's object file is marked as fit for. The system turns one on only if
/// all of a program's files are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Protections {
    /// x86-64's IBT and AArch64's BTI. Every function then has [`FunctionAttributes::landing_pads`].
    pub landing_pads: bool,
    /// x86-64's SHSTK and AArch64's GCS, which need no code.
    pub shadow_stack: bool,
    /// AArch64's PAC. Each function says for itself whether it signs.
    pub signed_returns: bool,
}

impl Protections {
    /// Each with its word in RTL text.
    pub(super) fn switches(&mut self) -> [(&'static str, &mut bool); 3] {
        [
            ("landing_pads", &mut self.landing_pads),
            ("shadow_stack", &mut self.shadow_stack),
            ("signed_returns", &mut self.signed_returns),
        ]
    }
}

/// Features of a processor that are turned on or off, by LLVM's names. It displays as `+avx2,-fma`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features(Option<Arc<BTreeMap<String, bool>>>);

impl Features {
    /// Reads a list such as `+avx2,-fma`, in which the last mention of a name counts. Gives nothing
    /// if an entry has no sign.
    pub fn parse(list: &str) -> Option<Features> {
        let entries = list.split(',').filter(|entry| !entry.is_empty());
        let signed = entries.map(|entry| match entry.split_at_checked(1)? {
            ("+", name) => Some((name, true)),
            ("-", name) => Some((name, false)),
            _ => None,
        });
        signed.collect()
    }

    /// Whether a feature is on, if it is mentioned. Otherwise the processor decides.
    pub fn get(&self, name: &str) -> Option<bool> {
        self.0.as_ref()?.get(name).copied()
    }

    /// Each feature that is mentioned and whether it is on, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().flat_map(|features| features.iter()).map(|(name, &is_on)| (name.as_str(), is_on))
    }

    /// Whether none is mentioned.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<'a> FromIterator<(&'a str, bool)> for Features {
    fn from_iter<I: IntoIterator<Item = (&'a str, bool)>>(entries: I) -> Features {
        let mut features = BTreeMap::new();
        features.extend(entries.into_iter().map(|(name, is_on)| (name.to_owned(), is_on)));
        Features((!features.is_empty()).then(|| Arc::new(features)))
    }
}

impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, is_on)) in self.iter().enumerate() {
            write!(out, "{}{}{name}", if index > 0 { "," } else { "" }, if is_on { '+' } else { '-' })?;
        }
        Ok(())
    }
}
