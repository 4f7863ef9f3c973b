// The file that CIFS's credentials= names. See mount.cifs(8).
import { HostStateError } from '../../../base/errors.js';
import { keyOf, valueIn } from '../../../host/option-words.js';

export interface Credentials {
  username?: string | undefined;
  password?: string | undefined;
  password2?: string | undefined;
  domain?: string | undefined;
}

const KEYS: [RegExp, keyof Credentials][] = [
  [/^user(name)?$/i, 'username'],
  [/^pass(wd|word)?$/i, 'password'],
  [/^pass(wd|word)?2$/i, 'password2'],
  [/^(dom(ain)?|workgroup)$/i, 'domain'],
];

function faultOf(key: keyof Credentials, value: string): string | undefined {
  if (value.includes('\0')) return 'holds a NUL byte';
  // These would be sent as part of the name, and a server may take an unknown user for a guest.
  if (key === 'username' && /^\s*(["']).*\1\s*$|\S\s+[#;]\s/.test(value))
    return 'must hold the user name alone, without quotes or a comment';
  return undefined;
}

/** No error quotes a line, since any line may be the password. */
export function parseCredentials(text: string, path: string): Credentials {
  const credentials: Credentials = {};
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const [, name = '', gap, value = ''] = /^\s*(\w+)([ \t]*)=(.*)$/s.exec(line) ?? [];
    const key = KEYS.find(([pattern]) => pattern.test(name))?.[1];
    if (!key) continue;
    const fault = faultOf(key, value);
    if (fault) {
      const message = `line ${index + 1} of ${path} ${fault}`;
      throw new HostStateError('ERR_INVALID_CREDENTIALS', message, { path });
    }
    // A password keeps its spaces, but for the one that goes with `password = secret`.
    const unspaced = gap ? value.replace(/^[ \t]/, '') : value;
    credentials[key] = key.startsWith('password') ? unspaced : value.trim();
  }
  if (Object.keys(credentials).length > 0) return credentials;
  const message = `${path} has no line that starts with username= or password=`;
  throw new HostStateError('ERR_INVALID_CREDENTIALS', message, { path });
}

/** Puts what a mount option says into `login`. False if it is not one that says who logs in. */
export function applyLoginWord(login: Credentials, word: string): boolean {
  const [key, value = ''] = [keyOf(word), valueIn(word)];
  if (/^user(name)?$/.test(key)) login.username = value;
  else if (/^pass(word)?$/.test(key)) login.password = value.replaceAll(',,', ',');
  else if (/^pass(word)?2$/.test(key)) login.password2 = value.replaceAll(',,', ',');
  else if (/^(dom(ain)?|workgroup)$/.test(key)) login.domain = value;
  else return false;
  return true;
}

/** The user's name may be `domain/name%password`. */
export function splitUserName(login: Credentials): Credentials {
  const [, domain = login.domain, username, password = login.password] =
    /^(?:([^/\\%]*)[/\\])?([^%]*)(?:%(.*))?$/s.exec(login.username ?? '') ?? [];
  return { ...login, domain, username, password };
}
