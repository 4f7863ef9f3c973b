// A compressed log, read as if it were not.
import { HostStateError, messageOf } from '../../base/errors.js';
import { serialize } from '../../base/serialize.js';
import { type FileInfo, HEAD_BYTES, type LogFile, type Read } from './files.js';

const PIECE_BYTES = 2 ** 16;
/** Enough for the header, with a name and the Huffman tables, and for the head. */
const START_BYTES = 2048;
const EMPTY: Buffer = Buffer.alloc(0);

function damaged(path: string, cause: unknown): HostStateError {
  const message = `can't decompress ${path}, so lines may be missing: ${messageOf(cause)}`;
  return new HostStateError('ERR_LINES_LOST', message, { path, cause });
}

async function* piecesOf(file: LogFile): AsyncGenerator<Buffer> {
  for (let offset = 0; ; offset += PIECE_BYTES) {
    const { bytes } = await file.read(offset, PIECE_BYTES);
    yield bytes;
    if (bytes.length < PIECE_BYTES) return;
  }
}

export class GzipFile implements LogFile {
  readonly info: FileInfo;
  readonly isCompressed = true;
  readonly #file: LogFile;
  #status: Omit<Read, 'bytes'> | undefined;
  #output: AsyncIterator<Buffer> | undefined;
  /** What has been decompressed and may be asked for again, and its offset. */
  #window = EMPTY;
  #windowStart = 0;

  constructor(file: LogFile) {
    this.#file = file;
    this.info = file.info;
  }

  read(offset: number, length: number): Promise<Read> {
    return serialize(this, async () => {
      this.#status ??= await this.#readStatus();
      const bytes = length === 0 ? EMPTY : await this.#readBytes(offset, length);
      return { ...this.#status, bytes, release() {} };
    });
  }

  close(): void {
    this.#rewind();
    this.#file.close();
  }

  async #readStatus(): Promise<Omit<Read, 'bytes'>> {
    const { gunzipSync, constants } = process.getBuiltinModule('node:zlib');
    const { bytes, ...status } = await this.#file.read(0, START_BYTES);
    const trailer = (await this.#file.read(Math.max(0, status.size - 4), 4)).bytes;
    try {
      const start = gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH });
      const size = trailer.length === 4 ? trailer.readUInt32LE() : 0;
      return { ...status, head: start.toString('latin1', 0, HEAD_BYTES), size, hasWriter: false };
    } catch (error) {
      throw damaged(this.info.path, error);
    }
  }

  async #readBytes(offset: number, length: number): Promise<Buffer> {
    if (offset < this.#windowStart) this.#rewind();
    const output = this.#output ?? this.#decompress();
    this.#output = output;
    let pieces = [this.#window];
    let end = this.#windowStart + this.#window.length;
    while (end < offset + length) {
      const { done, value } = await output.next().catch((error: unknown) => {
        this.#rewind();
        throw error instanceof HostStateError ? error : damaged(this.info.path, error);
      });
      if (done) break;
      if (end <= offset) pieces = [];
      pieces.push(value);
      end += value.length;
    }
    const joined = Buffer.concat(pieces);
    this.#windowStart = Math.min(offset, end);
    this.#window = joined.subarray(joined.length - (end - this.#windowStart));
    return this.#window.subarray(0, length);
  }

  #decompress(): AsyncIterator<Buffer> {
    const { pipeline } = process.getBuiltinModule('node:stream');
    const gunzip = process.getBuiltinModule('node:zlib').createGunzip({ chunkSize: PIECE_BYTES });
    // An error comes out of the iterator too.
    return pipeline(piecesOf(this.#file), gunzip, () => {})[Symbol.asyncIterator]();
  }

  #rewind(): void {
    this.#output?.return?.().catch(() => {});
    this.#output = undefined;
    this.#window = EMPTY;
    this.#windowStart = 0;
  }
}
