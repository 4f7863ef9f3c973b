import { keyOf, valueIn } from '../host/option-words.js';

// By its end, so that `passwd_file` and `secretfile`, which name a file, are not.
const SECRET_KEY =
  /(?:(?:^|[_.-])pass|password|passwd|passphrase|secret|token|(?:secret|access|account|api)[_-]?key)2?$/i;
const HIDDEN = '<redacted>';

export function isSecret(word: string): boolean {
  const key = keyOf(word);
  // CIFS also takes `username=name%password`.
  return (
    key !== word && (SECRET_KEY.test(key) || (/^user(name)?$/.test(key) && word.includes('%')))
  );
}

function secretIn(word: string): string {
  return SECRET_KEY.test(keyOf(word)) ? (valueIn(word) ?? '') : word.slice(word.indexOf('%') + 1);
}

export function redactWord(word: string): string {
  return isSecret(word) ? `${word.slice(0, word.length - secretIn(word).length)}${HIDDEN}` : word;
}

export function redactWords(words: readonly string[]): string[] {
  return words.map(redactWord);
}

/** Hides the password of a source such as `https://name:password@host/`. */
export function redactSource(source: string): string {
  return source.replace(/(\/\/[^/:@]*:)[^/]*@/, `$1${HIDDEN}@`);
}

/** Hides what looks like a password in a line of any text. */
export function redactLine(line: string): string {
  return redactSource(line).replace(/\b\w+=(?:,,|[^\s,])+/g, redactWord);
}

/** Hides, in any text, the secrets that `words` hold. */
export function redactSecrets(text: string, words: readonly string[]): string {
  return words
    .filter(isSecret)
    .map(secretIn)
    .flatMap((secret) => [secret, secret.replaceAll(',,', ',')])
    .reduce(
      (clean, secret) => (secret ? clean.replaceAll(secret, HIDDEN) : clean),
      redactSource(text),
    );
}
