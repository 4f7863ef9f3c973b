// The completion script for zsh. It works both as a file in $fpath and when it is sourced.
import { type CommandGrammar, PROGRAM_FLAGS, type Slot } from './grammar.js';

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The `message:action` of a specification for `_arguments`. */
function slotText({ name, kind, choices }: Slot): string {
  const actions = {
    file: '_files',
    directory: '_files -/',
    word: `(${choices.join(' ')})`,
    list: `_sequence compadd - ${choices.join(' ')}`,
    // With no action, zsh would show the message and insert no flag in an operand's place.
    text: '()',
  };
  return `${name}:${actions[kind]}`;
}

function flagSpec({ name, help, multiple, slot }: CommandGrammar['flags'][number]): string {
  const start = `${multiple ? '*' : ''}${name}`;
  const description = `[${help.replace(/[\\[\]:]/g, '\\$&')}]`;
  return slot ? `${start}=${description}:${slotText(slot)}` : `${start}${description}`;
}

function branch({ name, flags, operands, repeats, runs }: CommandGrammar): string {
  const operandSpecs = operands.map(
    (slot, index) => `${repeats && index === operands.length - 1 ? '*' : ''}:${slotText(slot)}`,
  );
  const specs = [...flags.map(flagSpec), ...operandSpecs].map(quoted);
  return `    ${name})\n      ${runs ? '_hoststate_program || ' : ''}${['_arguments -S', ...specs].join(' \\\n        ')} ;;`;
}

/** The items of an array for `_describe`. */
function described(entries: [string, string][]): string {
  return entries.map(([name, help]) => `      ${quoted(`${name}:${help}`)}`).join('\n');
}

export function zshScript(commands: CommandGrammar[]): string {
  return `#compdef hoststate
# Completion for hoststate, printed by \`hoststate completion zsh\`.

# What follows -- is a command line of its own.
_hoststate_program() {
  local end=\${words[(i)--]}
  (( end > 2 && end < CURRENT )) || return 1
  shift $end words
  (( CURRENT -= end ))
  _normal
  return 0
}

_hoststate() {
  if (( CURRENT == 2 )); then
    local -a subcommands=(
${described(commands.map(({ name, summary }) => [name, summary]))}
    )
    local -a flags=(
${described(Object.entries(PROGRAM_FLAGS))}
    )
    if [[ $PREFIX == -* ]]; then
      _describe -t options flag flags
    else
      _describe -t commands command subcommands
    fi
    return
  fi

  # _arguments takes the first word for the command.
  shift words
  (( CURRENT-- ))
  local curcontext=\${curcontext%:*:*}:hoststate-$words[1]:
  case $words[1] in
${commands.map(branch).join('\n')}
    *) return 1 ;;
  esac
}

if [[ $funcstack[1] == _hoststate ]]; then
  _hoststate "$@"
else
  compdef _hoststate hoststate
fi`;
}
