// The file that CIFS's credentials= names. See mount.cifs(8).
import { HostStateError } from '../../errors.js';

export interface Credentials {
  username?: string;
  password?: string;
  password2?: string;
  domain?: string;
}

const KEYS: [RegExp, keyof Credentials][] = [
  [/^user(name)?$/i, 'username'],
  [/^pass(wd|word)?$/i, 'password'],
  [/^pass(wd|word)?2$/i, 'password2'],
  [/^(dom(ain)?|workgroup)$/i, 'domain'],
];

/** No error quotes a line, since any line may be the password. */
export function parseCredentials(text: string, path: string): Credentials {
  const credentials: Credentials = {};
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const [, name = '', gap, value = ''] = /^\s*(\w+)([ \t]*)=(.*)$/s.exec(line) ?? [];
    const key = KEYS.find(([pattern]) => pattern.test(name))?.[1];
    if (!key) continue;
    if (value.includes('\0')) {
      const message = `line ${index + 1} of ${path} holds a NUL byte`;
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
