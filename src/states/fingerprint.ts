let digestKey: Buffer | undefined;

/** Tells values apart in a claim or an error. It is keyed, so that it gives no secret away. */
export function fingerprint(value: Buffer | string): string {
  // Loaded at the start, it would add some milliseconds to every run.
  const { createHmac, randomBytes } = process.getBuiltinModule('node:crypto');
  digestKey ??= randomBytes(16);
  return createHmac('sha256', digestKey).update(value).digest('hex').slice(0, 12);
}
