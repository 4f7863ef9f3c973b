import { expect, test } from 'vitest';
import { redactWord } from '../../src/mount/secrets.js';

test.for([
  ...['pass', 'password', 'password2', 'passwd', 'passphrase', 'passphrase_passwd', 'secret'],
  ...['token', 'auth_token', 'client-secret', 'ssh_pass', 'AccountKey', 'secret_access_key'],
])('the value of %s= is redacted', (key) => {
  expect(redactWord(`${key}=hunter2`)).toBe(`${key}=<redacted>`);
});

test.for(['passwd_file=/a', 'secretfile=/a', 'bypass=1', 'key=name', 'password_stdin'])(
  '%s is no secret',
  (word) => expect(redactWord(word)).toBe(word),
);
