// The completion script for bash 4.3 or later. It does not need the bash-completion package.
import { type CommandGrammar, PROGRAM_FLAGS, type Slot } from './grammar.js';

const slotText = ({ kind, choices }: Slot): string => `'${[kind, ...choices].join(' ')}'`;

function branch({ name, flags, operands, repeats, runs }: CommandGrammar): string {
  const values = flags.flatMap((flag) =>
    flag.slot ? `[${flag.name}]=${slotText(flag.slot)}` : [],
  );
  return `    ${name})
      flags='${flags.map((flag) => flag.name).join(' ')}'
      values=(${values.join(' ')})
      operands=(${operands.map(slotText).join(' ')})${repeats ? ' repeats=1' : ''}${runs ? ' runs=1' : ''} ;;`;
}

export function bashScript(commands: CommandGrammar[]): string {
  return `# Completion for hoststate, printed by \`hoststate completion bash\`.

# $1 is a kind of value with its choices, and $2 what has been typed of it.
_hoststate_offer() {
  local IFS=' ' choice earlier=
  case $1 in
    # Readline completes paths, since it knows how to quote them.
    file) compopt -o default; return ;;
    directory) compopt -o dirnames; return ;;
    program) mapfile -t COMPREPLY < <(compgen -c -- "$2"); return ;;
    list\\ *) earlier=\${2%"\${2##*,}"} ;;
    word\\ *) ;;
    *) return ;;
  esac
  for choice in \${1#* }; do
    if [[ $earlier$choice == "$2"* && ,$earlier != *,$choice,* ]]; then
      COMPREPLY+=("$earlier$choice")
    fi
  done
}

_hoststate() {
  local line=$COMP_LINE word flags= flag= repeats= runs= flags_ended= position=0 slot
  local -a words=() operands=()
  local -A values=()
  COMPREPLY=()

  # Bash also splits words at = and :, so join those that have no space between them.
  for word in "\${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ \${#words[@]} == 0 || $line == [[:space:]]* ]]; then
      words+=("$word")
    else
      words[-1]+=$word
    fi
    line=\${line#*"$word"}
  done

  if [[ \${#words[@]} == 2 ]]; then
    slot='word ${commands.map(({ name }) => name).join(' ')}'
    [[ $2 == -* ]] && slot='word ${Object.keys(PROGRAM_FLAGS).join(' ')}'
    _hoststate_offer "$slot" "$2"
    return
  fi

  case \${words[1]-} in
${commands.map(branch).join('\n')}
    *) return ;;
  esac

  for word in "\${words[@]:2:\${#words[@]}-3}"; do
    if [[ $flag ]]; then
      flag=
    elif [[ $flags_ended || $word != -* ]]; then
      position=$((position + 1))
    elif [[ $word == -- ]]; then
      flags_ended=$position
    elif [[ \${values[$word]-} ]]; then
      flag=$word
    fi
  done

  word=\${words[-1]}
  if [[ $flag ]]; then
    slot=\${values[$flag]}
  elif [[ $runs && $flags_ended && $flags_ended != 0 && $flags_ended == "$position" ]]; then
    slot=program
  elif [[ ! $flags_ended && $word == --*=* ]]; then
    slot=\${values[\${word%%=*}]-}
  elif [[ ! $flags_ended && $word == -* ]]; then
    slot="word $flags"
  elif [[ $repeats ]]; then
    slot=\${operands[position]-\${operands[-1]}}
  else
    slot=\${operands[position]-word $flags}
  fi
  _hoststate_offer "$slot" "$2"
}

complete -F _hoststate hoststate`;
}
