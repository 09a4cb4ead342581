import { Body, Controller, Get, Param, Patch, Post } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { ApiRefusals } from '../infra/refusal.js';
import { NewVoucher, Voucher, VoucherEdit, VoucherId } from './voucher.js';
import { VoucherRepository } from './voucher.repository.js';
import { VouchersService } from './vouchers.service.js';

@Controller('vouchers')
export class VouchersController {
  constructor(
    private readonly vouchers: VouchersService,
    private readonly repository: VoucherRepository,
  ) {}

  @Post()
  @ApiOperation({ summary: 'Put a voucher on sale' })
  @ApiCreatedResponse({ standardSchema: Voucher })
  create(@Body({ schema: NewVoucher }) terms: NewVoucher): Promise<Voucher> {
    return this.repository.create(terms);
  }

  @Get()
  @ApiOperation({ summary: 'List the newest 100 vouchers' })
  @ApiOkResponse({ standardSchema: Voucher.array() })
  list(): Promise<Voucher[]> {
    return this.repository.newest();
  }

  @Get(':id')
  @ApiOperation({ summary: 'Read a voucher' })
  @ApiOkResponse({ standardSchema: Voucher })
  @ApiRefusals('NO_SUCH_VOUCHER')
  get(@Param('id', { schema: VoucherId }) id: number): Promise<Voucher> {
    return this.vouchers.get(id);
  }

  @Patch(':id')
  @ApiOperation({ summary: 'Edit a voucher. Every replica shows the edit within a second' })
  @ApiOkResponse({ standardSchema: Voucher })
  @ApiRefusals('NO_SUCH_VOUCHER')
  edit(
    @Param('id', { schema: VoucherId }) id: number,
    @Body({ schema: VoucherEdit }) edit: VoucherEdit,
  ): Promise<Voucher> {
    return this.vouchers.edit(id, edit);
  }
}
