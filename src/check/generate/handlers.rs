//! Calls that catch exceptions: of unknown functions, and of functions of the module that throw or catch some too.

use super::Generator;
use super::expr::ANY;
use crate::rtl::{
    BlockId, Call, Clause, Cond, Data, Effects, ExprId, Handler, Inst, InstKind, Mode, Op, RESUME, Symbol, SymbolId,
    SymbolKind,
};

impl Generator<'_> {
    pub(super) fn protected_call(&mut self) {
        if self.target.lanes().is_some() {
            return self.simple_statement();
        }
        // What a handler, here or in a caller, finds in memory and in the variables must be up to date.
        self.update_cell();
        let result = self.throwing_call();
        self.catch(Some(result));
        self.accumulate(result);
        self.update_cell();
    }

    /// The body of a function that is worth inlining under a handler.
    pub(super) fn throwing_body(&mut self) {
        for _ in 0..self.random.between(1, 2) {
            self.choose(&[
                (2, Self::protected_call),
                (1, |generator| _ = generator.throwing_call()),
                (1, Self::simple_statement),
            ]);
        }
    }

    /// The checker has it throw if its first argument is zero. The second picks the type.
    fn throwing_call(&mut self) -> ExprId {
        let (any, kind) = (self.register(Mode::I32, ANY), self.leaf(Mode::I32, ANY));
        let (goes_on, result) = (self.func.binary_int(Op::And, any, 3), self.func.new_reg(Mode::I32));
        let effects = self.random.pick(&[Effects::UNKNOWN, Effects { may_throw: true, ..Effects::NONE }]);
        self.call("risky", &[goes_on, kind], &[result], effects);
        self.func.reg(result)
    }

    /// Gives a handler to the call that has just been added, which may have a result.
    pub(super) fn catch(&mut self, result: Option<ExprId>) {
        if self.target.lanes().is_some() {
            return;
        }
        let (clauses, personality) = (self.clauses(), self.routine("personality"));
        let handler = Handler::new(&mut self.func, self.pointer, personality, clauses);
        let last = self.func.terminator(self.block);
        let mut inst = self.func[last].clone();
        if let InstKind::Call(call) = &mut inst.kind {
            call.handler = Some(Box::new(handler.clone()));
        }
        self.func[self.block].insts.pop();
        self.func.free_inst(last);
        self.push(inst);
        // Only a clean-up may have effects for an exception that it does not know.
        let cleans_up = handler.clauses.contains(&Clause::Cleanup);
        if cleans_up && self.random.percent(25) {
            self.simple_statement();
        }
        let [thrown, join] = [(); 2].map(|()| self.func.new_block());
        if self.random.percent(70) {
            self.push(handler.branch(&self.func, thrown, join));
        } else {
            self.branch(self.func.reg(handler.threw), thrown, join);
        }
        self.block = thrown;
        if let Some(result) = result.and_then(|result| self.func.as_reg(result)) {
            let substitute = self.leaf(Mode::I32, ANY);
            self.set(result, substitute);
        }
        if cleans_up {
            self.scoped(Self::simple_statement);
        }
        for clause in &handler.clauses {
            self.dispatch(&handler, clause, join);
        }
        let routine = self.routine(RESUME);
        let callee = self.func.symbol_address(self.pointer, routine);
        let [exception, selector] = [handler.exception, handler.selector].map(|reg| self.func.reg(reg));
        self.push(InstKind::Call(Box::new(Call::resume(callee, exception, selector))));
        self.push(InstKind::Unreachable);
        self.block = join;
    }

    /// Handles the exception if this clause has matched, and then goes on, or leaves a loop, or starts its next trip.
    fn dispatch(&mut self, handler: &Handler, clause: &Clause, join: BlockId) {
        let (cond, number) = match clause {
            Clause::Catch(symbol) => (Cond::Eq, self.globals.add_exception_type(*symbol)),
            Clause::CatchAll => (Cond::Eq, Handler::CATCH_ALL),
            Clause::Filter(_) => (Cond::Lt, 0),
            Clause::Cleanup => return,
        };
        let number = self.func.int(Mode::I32, number.into());
        let has_matched = self.func.cmp(cond, self.func.reg(handler.selector), number);
        self.when(has_matched, |generator| {
            generator.statements(2);
            let next = match generator.loops.last() {
                Some(open) => generator.random.pick(&[join, join, open.latch, open.exit]),
                None => join,
            };
            generator.push(Inst::jump(next));
            generator.block = generator.func.new_block();
        });
    }

    fn clauses(&mut self) -> Vec<Clause> {
        let types = ["error", "warning"].map(|name| self.datum(name, Data::zeroed(8, 8)));
        types.iter().for_each(|&symbol| _ = self.globals.add_exception_type(symbol));
        let caught = types.into_iter().filter(|_| self.random.percent(40));
        let mut clauses: Vec<Clause> = caught.map(Clause::Catch).collect();
        match self.random.below(8) {
            0 | 1 => clauses.push(Clause::CatchAll),
            2 => clauses.push(Clause::Filter(types[..self.random.below(3)].to_vec())),
            _ => {}
        }
        if clauses.is_empty() || self.random.percent(40) {
            clauses.push(Clause::Cleanup);
        }
        clauses
    }

    fn routine(&mut self, name: &str) -> SymbolId {
        self.globals.declare(Symbol::new(name, SymbolKind::Function))
    }
}
