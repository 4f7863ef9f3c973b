// One look at a log's path and at its rotated files. Rotation may run meanwhile, so the look ends
// by checking that nothing has moved.
import { type HostStateError, hasCode, ignoring } from '../../base/errors.js';
import { childOf, cleanPath, nameOf, parentOf } from '../../base/paths.js';
import { type Archive, hasLines, isArchive } from './archives.js';
import type { Files, LogFile } from './files.js';
import { GzipFile } from './gzip.js';
import type { Log } from './log.js';
import { type Found, isCopyOf, mayPrecede, type Pair, pairUp } from './matching.js';
import { parseRotatedName, uncompressedName } from './names.js';

/** These last until someone changes the file, which the watcher then reports. */
const REFUSALS = ['EACCES', 'EPERM', 'EISDIR', 'EINVAL', 'ELOOP', 'ERR_UNSAFE_SYMLINK'];

export interface Surroundings {
  files: Files;
  olddir: string | undefined;
  /** Whether the user's paths name this one. */
  isWanted(path: string): boolean;
  /** Whether this path is followed as a log of its own. */
  isFollowed(path: string): boolean;
}

export interface Subject {
  path: string;
  realPath: string;
  sinceMs: number;
  logs: Log[];
  /** The log at the path, if that is sure to be still the same file. */
  unmoved: Log | undefined;
}

export interface Rotated extends Found {
  /** Its path as the user would spell it, if their paths name it. */
  wantedAs: string | undefined;
}

interface Name {
  path: string;
  inode: number;
  order: string;
  wantedAs: string | undefined;
}

const fingerprint = (names: Name[]): string =>
  names.map(({ path, inode }) => `${inode} ${path}`).join('\0');

export class Survey {
  /** The file at the path, or else why it can't be read. */
  current: Found | undefined;
  refusal: HostStateError | undefined;
  realPath: string;
  /** Oldest first. */
  rotated: Rotated[] = [];
  /** The logs whose open file has not been truncated. */
  readonly intact: Map<Log, Found> = new Map();
  pairs: Map<Log, Pair> = new Map();
  /** Rotated files that are none of the logs. */
  readonly unseen: Rotated[] = [];
  /** Rotated files that have lines and can't be decompressed, oldest first. */
  readonly archives: Archive[] = [];
  readonly #around: Surroundings;
  readonly #subject: Subject;
  readonly #opened: LogFile[] = [];

  constructor(around: Surroundings, subject: Subject) {
    this.#around = around;
    this.#subject = subject;
    this.realPath = subject.realPath;
  }

  /** Resolves to false if files moved meanwhile. */
  async run(): Promise<boolean> {
    const { logs, unmoved, sinceMs } = this.#subject;
    await Promise.all(logs.map((log) => this.#checkIntact(log)));
    this.current = (unmoved && this.intact.get(unmoved)) ?? (await this.#openCurrent());
    this.realPath = this.current?.file.info.path ?? this.realPath;

    const names = await this.#listRotated();
    for (const name of names)
      await this.#openRotated(name).catch(ignoring('ENOENT', 'ESTALE', ...REFUSALS));
    this.pairs = await pairUp(logs, this.rotated, this.current, sinceMs);
    await this.#findUnseen();

    if (names.length === 0 && logs.every((log) => this.pairs.has(log))) return true;
    return (
      fingerprint(await this.#listRotated()) === fingerprint(names) && this.#isCurrentAsFound()
    );
  }

  /** Closes the files that it opened and that no log has taken. */
  release(logs: Log[]): void {
    for (const file of this.#opened) if (!logs.some((log) => log.file === file)) file.close();
  }

  async #checkIntact(log: Log): Promise<void> {
    const { file } = log;
    if (!file) return;
    const reading = file.isCompressed ? file.read(0, 0) : log.readFrom(file, 0);
    const read = await reading.catch(ignoring('ESTALE'));
    if (!read || !(file.isCompressed || log.isIn(read))) return;
    log.record.head = read.head;
    this.intact.set(log, { ...read, file });
  }

  async #open(path: string): Promise<Found> {
    const plain = await this.#around.files.open(path);
    const file = path.endsWith('.gz') ? new GzipFile(plain) : plain;
    this.#opened.push(file);
    return { ...(await file.read(0, 0)), file };
  }

  async #openRotated({ path, wantedAs }: Name): Promise<void> {
    const found = isArchive(path)
      ? undefined
      : await this.#open(path).catch(ignoring('ERR_LINES_LOST'));
    if (!found) return this.#addArchive(path);
    // A second name for the file at the path is no rotation.
    if (found.file.info.identity !== this.current?.file.info.identity)
      this.rotated.push({ ...found, wantedAs });
  }

  async #addArchive(path: string): Promise<void> {
    const { files, isWanted } = this.#around;
    const before = uncompressedName(path);
    // Such as app.1.log, which was followed as a log of its own.
    if (isWanted(before) && !parseRotatedName(nameOf(before))?.isSuffix) return;
    const file = await files.open(path);
    this.#opened.push(file);
    const { size, mtimeMs } = await file.read(0, 0);
    const archive = { path, size, mtimeMs };
    if (hasLines(archive)) this.archives.push(archive);
  }

  async #openCurrent(): Promise<Found | undefined> {
    try {
      return await this.#open(this.#subject.path);
    } catch (error) {
      if (hasCode(error, 'ERR_LINES_LOST', ...REFUSALS)) this.refusal = error;
      else if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error;
      return undefined;
    }
  }

  async #listRotated(): Promise<Name[]> {
    const { files, olddir, isWanted, isFollowed } = this.#around;
    const [directory, own] = [parentOf(this.realPath), nameOf(this.realPath)];
    const inodes = this.#subject.logs
      .map(({ record }) => record.inode)
      .filter((inode) => inode !== this.current?.file.info.inode);
    const old = olddir && cleanPath(olddir[0] === '/' ? olddir : `${directory}/${olddir}`);
    const names: Name[] = [];
    for (const place of old && old !== directory ? [directory, old] : [directory]) {
      const related = (await files.list(place)).relatedTo(own, inodes);
      for (const { name, inode } of related) {
        // While both exist, the compressed one is not complete.
        const before = uncompressedName(name);
        if (before !== name && related.some((other) => other.name === before)) continue;
        const spelled = childOf(place === directory ? parentOf(this.#subject.path) : place, name);
        if (isFollowed(spelled)) continue;
        const order = parseRotatedName(name)?.order ?? '';
        const wantedAs = isWanted(spelled) ? spelled : undefined;
        names.push({ path: childOf(place, name), inode, order, wantedAs });
      }
    }
    const key = ({ order, path }: Name): string => `${order} ${path}`;
    return names.sort((a, b) => (key(a) < key(b) ? -1 : 1));
  }

  async #findUnseen(): Promise<void> {
    const paired = [...this.pairs];
    // Until the log has been rotated, a file with such a name is some other log.
    const unrotated = paired.find(
      ([log, { found }]) =>
        found === this.current &&
        log.cursor.offset > 0 &&
        log.record.firstMs <= this.#subject.sinceMs,
    );
    const isOther = (one: Found): boolean =>
      unrotated !== undefined && !mayPrecede(one, unrotated[1].found, unrotated[0]);
    const originals = [...this.intact.values(), ...(this.current ? [this.current] : [])];
    for (const one of this.rotated) {
      if (one.head === '' || paired.some(([, { found }]) => found === one)) continue;
      if (!one.wantedAs && (isOther(one) || one.mtimeMs <= this.#subject.sinceMs)) continue;
      const isCopy = (original: Found): Promise<boolean | undefined> =>
        isCopyOf(one, original).catch(ignoring('ERR_LINES_LOST'));
      if (!(await Promise.all(originals.map(isCopy))).includes(true)) this.unseen.push(one);
    }
  }

  async #isCurrentAsFound(): Promise<boolean> {
    if (!this.current) return true;
    const { file, head, mtimeMs, size } = this.current;
    const now = await file.read(0, 0);
    return head === '' ? now.mtimeMs === mtimeMs : now.head.startsWith(head) && now.size >= size;
  }
}
