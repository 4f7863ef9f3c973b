#!/usr/bin/env node
import manifest from '../../package.json' with { type: 'json' };
import { HostStateError, messageOf } from '../base/errors.js';
import type { Host } from '../base/limits.js';
import { printTrace } from '../base/trace.js';
import { useCodeCache } from './code-cache.js';
import { EXIT, type Invocation, usageError } from './command.js';
import { findCommand, overview } from './commands.js';
import { commandHelp, parseInvocation } from './invocation.js';
import { holdBackOptimiser } from './optimiser.js';
import { outputFailure, print, printError, printJson } from './output.js';

const BAD_INPUT = /^ERR_(USAGE|INVALID_.*|UNSUPPORTED_STATE)$/;

async function openFlaggedHost(invocation: Invocation): Promise<Host | undefined> {
  const [pid, root] = [invocation.value('host-pid'), invocation.value('host-root')];
  if (pid === undefined && root === undefined) return undefined;
  if (pid !== undefined && !/^[1-9]\d{0,8}$/.test(pid))
    throw usageError(`--host-pid takes a process id, not "${pid}"`);
  const { openHost } = await import('../host/open.js');
  return openHost({ pid: pid === undefined ? undefined : Number(pid), root });
}

async function dispatch([name, ...args]: string[]): Promise<number> {
  if (name === undefined) throw usageError(`no command given\n${overview()}`);
  // `help apply` is `apply --help`, and `help` alone is `--help`.
  if (name === 'help') {
    const topic = args.find((arg) => !arg.startsWith('-'));
    return dispatch(topic === undefined ? ['--help'] : [topic, '--help']);
  }
  if (['--help', '-h', '--version', '-V'].includes(name)) {
    print(name === '--help' || name === '-h' ? overview() : manifest.version);
    return EXIT.ok;
  }
  const [summary, load] = findCommand(name);
  // Before the command's code is loaded, and so before its flags are known. A dry run writes nothing.
  if (name === 'apply' && !args.includes('--dry-run')) useCodeCache();
  const { command } = await load();
  const invocation = parseInvocation(name, command, args);
  if (name === 'check' || name === 'import') holdBackOptimiser();
  if (invocation.has('verbose')) printTrace();
  if (!invocation.has('help'))
    return command.run({ ...invocation, host: await openFlaggedHost(invocation) });
  const { HELP_NOTES } = await import('./help-notes.js');
  print([commandHelp(name, summary, command), ...(HELP_NOTES[name] ?? [])].join('\n\n'));
  return EXIT.ok;
}

function report(error: unknown, all: string[]): number {
  const args = all.includes('--') ? all.slice(0, all.indexOf('--')) : all;
  const code = error instanceof HostStateError ? error.code : 'ERR_UNEXPECTED';
  const stack = args.includes('--debug') && error instanceof Error && error.stack;
  printError(stack || messageOf(error));
  if (args.includes('--json')) printJson({ ok: false, error: { code, message: messageOf(error) } });
  return BAD_INPUT.test(code) ? EXIT.badInput : EXIT.failed;
}

function reportLostOutput(): void {
  const failure = outputFailure();
  if (!failure) return;
  printError(`can't write the output: ${failure.message}`);
  process.exitCode = EXIT.failed;
}

const args = process.argv.slice(2);
dispatch(args)
  .catch((error: unknown) => report(error, args))
  .then((status) => {
    process.exitCode = status;
    // An agent's output is only its log.
    if (args[0] !== 'agent' && status !== EXIT.failed) process.once('beforeExit', reportLostOutput);
  });
