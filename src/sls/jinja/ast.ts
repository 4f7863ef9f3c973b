// A parsed template. Every node knows its file and line.
import type { Origin } from '../problems.js';
import type { Scalar } from '../values.js';

export interface Arguments {
  positional: Expression[];
  named: [name: string, value: Expression][];
  /** `*list` and `**dict`. */
  spread?: Expression;
  spreadNamed?: Expression;
}

/** A filter or a test, without the value that it is applied to. */
export interface Application {
  name: string;
  args: Arguments;
  at: Origin;
}

export type Expression = { at: Origin } & (
  | { type: 'literal'; value: Scalar }
  | { type: 'name'; name: string }
  | { type: 'list' | 'tuple'; items: Expression[] }
  | { type: 'dict'; entries: [Expression, Expression][] }
  | { type: 'attribute'; object: Expression; name: string }
  | { type: 'item'; object: Expression; key: Expression }
  | { type: 'slice'; object: Expression; bounds: (Expression | undefined)[] }
  | { type: 'call'; callee: Expression; args: Arguments }
  | { type: 'filter' | 'test'; subject: Expression; applied: Application }
  | { type: 'unary'; operator: string; operand: Expression }
  | { type: 'binary' | 'logic'; operator: string; left: Expression; right: Expression }
  | { type: 'compare'; first: Expression; rest: [operator: string, operand: Expression][] }
  | { type: 'choice'; condition: Expression; yes: Expression; no: Expression | undefined }
);

/** What `set`, `for` and `with` assign to: a name, several to unpack into, or `namespace.name`. */
export type Target = string | Target[] | { namespace: string; name: string };

export interface MacroDefinition {
  name: string;
  parameters: [name: string, fallback: Expression | undefined][];
  body: Statement[];
  /** Whether the body names `varargs` and `kwargs`, and so takes any arguments. */
  takesMore: boolean;
  takesMoreNamed: boolean;
}

export type DataFormat = 'yaml' | 'json' | 'text';

export type Statement = { at: Origin } & (
  | { type: 'text'; text: string }
  | { type: 'print' | 'do'; value: Expression }
  | { type: 'if'; branches: [Expression, Statement[]][]; otherwise: Statement[] }
  | {
      type: 'for';
      target: Target;
      items: Expression;
      condition: Expression | undefined;
      recursive: boolean;
      body: Statement[];
      otherwise: Statement[];
    }
  | { type: 'break' | 'continue' }
  | { type: 'set'; target: Target; value: Expression }
  | { type: 'capture'; target: Target | undefined; filters: Application[]; body: Statement[] }
  | { type: 'with'; bindings: [Target, Expression][]; body: Statement[] }
  | { type: 'macro'; macro: MacroDefinition }
  | { type: 'callBlock'; caller: MacroDefinition; callee: Expression; args: Arguments }
  | { type: 'include'; template: Expression; optional: boolean; withContext: boolean }
  | {
      type: 'import';
      template: Expression;
      name: string;
      format?: DataFormat;
      withContext: boolean;
    }
  | { type: 'from'; template: Expression; names: [string, alias: string][]; withContext: boolean }
  | { type: 'load'; format: DataFormat; name: string; body: Statement[] }
  | { type: 'extends'; template: Expression }
  | { type: 'block'; name: string; body: Statement[] }
);

export type Node<Type> = (Expression | Statement) & { type: Type };

export interface Template {
  body: Statement[];
  blocks: Map<string, Statement[]>;
}
